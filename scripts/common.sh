# Set-up shared by the scripts in this folder, which source it. Everything that they download or
# build, apart from Debian's packages, stays inside the checkout, in .cache/ and build*/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ gfortran python3 make cmake ninja-build pkg-config libpmix-dev libhwloc-dev
  libucx-dev libhwy-dev libfmt-dev libcli11-dev)

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed for you. If a step fails, install your" \
      "system's equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null && return
  echo "Could not install them. As root, install these or their equivalents: ${missing[*]}" >&2
  exit 1
}

# Puts a Python with the packages of scripts/requirements/tools.txt first on the PATH.
enter_python_environment() {
  install_packages python3-venv python3-dev ca-certificates
  [[ -f .cache/python/tools.txt ]] || python3 -m venv .cache/python
  PATH=$PWD/.cache/python/bin:$PATH
  export PYTHONPATH=$PWD/scripts
  with_python=(-DTROUPE_PYTHON=ON "-DPython_EXECUTABLE=$PWD/.cache/python/bin/python")
  add_python_packages tools
}

# add_python_packages LIST, where LIST names a file in scripts/requirements.
add_python_packages() {
  local list=scripts/requirements/$1.txt
  cmp -s "$list" ".cache/python/$1.txt" && return
  python -m pip install -q --disable-pip-version-check --no-compile -r "$list"
  cp "$list" .cache/python/
}

# Puts nvcc on the PATH, and sets with_cuda to the options for a build that must have device support.
# They come from NVIDIA's wheels, whatever toolkit the machine has.
add_cuda() {
  add_python_packages cuda
  local packages driver_stub
  packages=$(python -c 'import site; print(site.getsitepackages()[0])')
  driver_stub=$(python scripts/conda_forge.py cuda-driver-dev_linux-64=13.2)
  PATH=$packages/nvidia/cu13/bin:$PATH
  with_cuda=(-DTROUPE_CUDA=ON "-DCMAKE_PREFIX_PATH=$packages;$driver_stub")
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local generator=()
  [[ -f $1/CMakeCache.txt ]] || ! command -v ninja >/dev/null || generator=(-G Ninja)
  cmake -S . -B "$1" "${generator[@]}" --log-level=WARNING "${@:2}" >/dev/null
}

# Builds with these options share what they compile, whatever their folders.
for_tests=(-DTROUPE_BUILD_TESTS=ON -DTROUPE_WARNINGS_AS_ERRORS=ON -DTROUPE_QUICK_BUILD=ON
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
export CCACHE_DIR=$PWD/.cache/ccache

# build FOLDER [TARGET...]
build() {
  CCACHE_BASEDIR=$(realpath "$1") cmake --build "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}

# run_ctest FOLDER [OPTION...]
run_ctest() {
  ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}"
}
