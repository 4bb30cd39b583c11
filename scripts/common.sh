# Set-up shared by the scripts in this folder, which source it. Everything that they download or
# build, apart from Debian's packages, stays inside the checkout, in .cache/ and build*/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ make cmake ninja-build pkg-config libpmix-dev libhwloc-dev libucx-dev
  libhwy-dev libfmt-dev libcli11-dev)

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

# Puts a Python with the packages of scripts/requirements.txt first on the PATH.
enter_python_environment() {
  install_packages python3-venv ca-certificates
  local environment=$PWD/.cache/python
  if ! cmp -s scripts/requirements.txt "$environment/requirements.txt"; then
    python3 -m venv "$environment"
    "$environment/bin/python" -m pip install -q --disable-pip-version-check -r scripts/requirements.txt
    cp scripts/requirements.txt "$environment/"
  fi
  PATH=$environment/bin:$PATH
  export PYTHONPATH=$PWD/scripts
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local generator=()
  [[ -f $1/CMakeCache.txt ]] || ! command -v ninja >/dev/null || generator=(-G Ninja)
  cmake -S . -B "$1" "${generator[@]}" --log-level=WARNING "${@:2}" >/dev/null
}

# build FOLDER [TARGET...]
build() {
  cmake --build "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}
