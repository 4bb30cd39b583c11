"""Copies PMIx, hwloc, UCX and what they need into an installation, under private names.

The dynamic loader knows a library by its SONAME, and binds a symbol to the first library that has
it. So both are changed, in the copies and in the binaries that use them: libhwloc.so.15 becomes
libhwloc.troupe.so.15, and hwloc_topology_init becomes troupe_hwloc_topology_init. Another copy in
the same process then neither stands in for ours nor is hidden by it. UCX looks for modules whose
names end as that of its own library does, so each UCX also keeps to its own modules.

src/transport/ucx/library.cpp and pmix/plug_ins.h know these names.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The C library, the compiler's run time and NVIDIA's, of which a process must have only one.
SYSTEM = re.compile(r"lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+|cuda|nccl)\.so")
OURS = re.compile(r"libmpi|.*troupe")
VERBS = re.compile(r"lib(ibverbs|rdmacm|mlx5|efa|nl-.*)\.so")
# UCX's modules for networks. Those for GPUs would load CUDA.
UCX_MODULES = ["cma", "ib", "ib_efa", "ib_mlx5", "rdmacm"]
# PMIx finds a plug-in by the name of its file, and then its one symbol by dlsym, so those stay.
PMIX_PLUG_IN = "pmix_mca_"
# UCX finds the first with dlsym. A C++ name has its library's version in it, or belongs to the
# standard library; other names that begin with _ are the linker's.
PUBLIC_SYMBOLS = re.compile(r"ucs_module_global_init$|_(Z|init$|fini$|end$|edata$|_bss_|_end__)")

UCX_SETTINGS = """\
# UCX learns that memory was unmapped by overwriting munmap and the like, and the last copy to load
# overwrites the hooks of the others. Their registration caches would go stale, and send wrong data.
# So this copy sets no hooks, and therefore keeps no cache.
UCX_MEM_EVENTS=no
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_binary(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def private_name(name: str) -> str:
    return name.replace(".so", ".troupe.so", 1)


def dependencies_of(binary: Path) -> dict[str, Path]:
    """The libraries that the loader finds for it, directly or not, by SONAME."""
    found = re.findall(r"^\t(\S+) => (/.*) \(0x", output_of("ldd", binary), re.MULTILINE)
    return {name: Path(path).resolve() for name, path in found if not SYSTEM.match(name)}


def symbols_of(library: Path) -> set[str]:
    lines = output_of("nm", "--dynamic", "--defined-only", "--portability", library).splitlines()
    # Kind A is the name of a version.
    names = {name.split("@")[0] for name, kind, *_ in map(str.split, lines) if kind != "A"}
    return {name for name in names if not PUBLIC_SYMBOLS.match(name)}


def conda_prefix_of(library: Path) -> Path | None:
    return next((each for each in library.parents if (each / "conda-meta").is_dir()), None)


def forget_folders(copy: Path, prefix: Path) -> None:
    """Keeps a library from reading settings or plug-ins from where it was on the build machine.

    The strings keep their lengths. UCX's settings move to /etc, and the rest to below /dev/null,
    where nobody can put a file.
    """

    def replacement(match: re.Match[bytes]) -> bytes:
        return (b"" if match["settings"] else b"/dev/null").ljust(len(match[0]), b"/")

    # The prefix may have been written by way of a link, so only its last part is known.
    folder = rb"/[^\0 =:'\"]*/" + re.escape(prefix.name.encode())
    pattern = folder + rb"(?=(?P<settings>/etc/ucx)|[/\0])"
    copy.write_bytes(re.sub(pattern, replacement, copy.read_bytes()))


def licences_of(file: Path) -> dict[str, Path]:
    """The licence files of the conda or Debian package that has this file, by name to give them."""
    if prefix := conda_prefix_of(file):
        for record in prefix.glob("conda-meta/*.json"):
            package = json.loads(record.read_text())
            if str(file.relative_to(prefix)) in package["files"]:
                texts = Path(package["extracted_package_dir"]).glob("info/licenses/**/*")
                return {f"{record.stem}.{each.name}": each for each in texts if each.is_file()}
    elif shutil.which("dpkg-query"):
        # Debian records a library under either /lib or /usr/lib.
        search = ["dpkg-query", "--search", re.sub("^/usr", "*", str(file))]
        name = subprocess.run(search, capture_output=True, text=True).stdout.split(":")[0]
        if (text := Path("/usr/share/doc", name, "copyright")).exists():
            return {f"{name}.copyright": text}
    return {}


class Bundle:
    def __init__(self, prefix: Path, patchelf: str, is_portable: bool) -> None:
        self.prefix = prefix
        self.folder = prefix / "lib/troupe/bundled"
        self.patchelf = patchelf
        self.is_portable = is_portable
        self.originals: dict[str, Path] = {}  # By SONAME.

    def add(self, name: str, library: Path) -> None:
        self.originals[name] = library.resolve()
        self.add_dependencies(library)

    def add_dependencies(self, binary: Path) -> None:
        for name, library in dependencies_of(binary).items():
            if not OURS.match(name) and (self.is_portable or not VERBS.match(name)):
                self.originals.setdefault(name, library)

    def add_ucx(self, folder: Path) -> None:
        self.add("libucp.so.0", folder / "libucp.so.0")
        for module in UCX_MODULES:
            if (path := folder / f"ucx/libuct_{module}.so.0").exists():
                self.add(path.name, path)
        # UCX reads this beside its library: in etc up to 1.15, and in etc/ucx later.
        tuning = folder.parent / "etc/ucx/ucx.conf"
        settings = UCX_SETTINGS + (tuning.read_text() if tuning.exists() else "")
        (self.folder.parent / "etc/ucx").mkdir(parents=True, exist_ok=True)
        for place in ("etc", "etc/ucx"):
            (self.folder.parent / place / "ucx.conf").write_text(settings)

    def add_pmix_plug_ins(self) -> None:
        for name, library in list(self.originals.items()):
            if name.startswith("libpmix."):
                (self.folder / "pmix").mkdir(parents=True, exist_ok=True)
                for plug_in in library.parent.glob(f"pmix/{PMIX_PLUG_IN}*.so"):
                    self.add(plug_in.name, plug_in)

    def add_verbs_drivers(self, folder: Path) -> list[str]:
        """Adds the driver of each kind of network card, and returns their names."""
        drivers = {
            output_of(self.patchelf, "--print-soname", driver).strip() or driver.name: driver
            for driver in sorted(folder.glob("libibverbs/lib*-rdmav*.so"))
        }
        for name, driver in drivers.items():
            self.add(name, driver)
        return list(drivers)

    def copy_of(self, name: str) -> Path:
        if name.startswith(PMIX_PLUG_IN):
            return self.folder / "pmix" / name
        return self.folder / ("ucx" if name.startswith("libuct_") else "") / private_name(name)

    def copy_libraries(self) -> None:
        (self.folder / "ucx").mkdir(parents=True, exist_ok=True)
        for name, original in self.originals.items():
            copy = self.copy_of(name)
            output_of("strip", "--strip-unneeded", "-o", copy, original)
            if prefix := conda_prefix_of(original):
                forget_folders(copy, prefix)
            self.patch(copy, "--set-soname", private_name(name))
            search_path = "$ORIGIN" if copy.parent == self.folder else "$ORIGIN:$ORIGIN/.."
            self.patch(copy, "--force-rpath", "--set-rpath", search_path)

    def copy_licences(self, headers: list[Path]) -> None:
        notices = self.prefix / "share/doc/troupe"
        notices.mkdir(parents=True, exist_ok=True)
        for file in [*self.originals.values(), *headers]:
            licences = licences_of(file.resolve())
            for name, text in licences.items():
                shutil.copyfile(text, notices / name)
            if not licences:
                problem = f"Found no licence for {file}. Add it before you pass this package on."
                if self.is_portable:
                    sys.exit(problem)
                print(problem, file=sys.stderr)

    def rename(self, users: list[Path]) -> None:
        """Has the copies, and the binaries that use them, refer to the private names."""
        symbols = {
            symbol
            for name, library in self.originals.items()
            if not name.startswith(PMIX_PLUG_IN)
            for symbol in symbols_of(library)
        }
        with tempfile.NamedTemporaryFile("w") as table:
            table.writelines(f"{name} troupe_{name}\n" for name in sorted(symbols))
            table.flush()
            for binary in [*map(self.copy_of, self.originals), *users]:
                for name in output_of(self.patchelf, "--print-needed", binary).split():
                    if name in self.originals:
                        self.patch(binary, "--replace-needed", name, private_name(name))
                self.patch(binary, "--rename-dynamic-symbols", table.name)

    def drop_absolute_search_paths(self, binary: Path) -> None:
        folders = output_of(self.patchelf, "--print-rpath", binary).strip().split(":")
        relative = [folder for folder in folders if folder.startswith("$ORIGIN")]
        self.patch(binary, "--force-rpath", "--set-rpath", ":".join(relative) or "$ORIGIN")

    def patch(self, binary: Path, *options: str) -> None:
        output_of(self.patchelf, *options, binary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help="of the installation")
    parser.add_argument("--ucx", type=Path, required=True, help="the folder of UCX's libraries")
    parser.add_argument("--patchelf", default="patchelf", help="version 0.19 or later")
    parser.add_argument("--portable", action="store_true", help="see TROUPE_PORTABLE")
    parser.add_argument(
        "--header", type=Path, action="append", default=[], help="of a library that is compiled in"
    )
    parser.add_argument("files", type=Path, nargs="+", help="among which are Troupe's binaries")
    arguments = parser.parse_args()

    bundle = Bundle(arguments.prefix, arguments.patchelf, arguments.portable)
    users = list(filter(is_binary, arguments.files))
    for binary in users:
        bundle.add_dependencies(binary)
    bundle.add_pmix_plug_ins()
    bundle.add_ucx(arguments.ucx)
    drivers = bundle.add_verbs_drivers(arguments.ucx) if arguments.portable else []
    bundle.copy_libraries()
    bundle.copy_licences(arguments.header)
    # libibverbs would look for its drivers by their public names. Loaded in this way instead, each
    # registers itself.
    for name in drivers:
        bundle.patch(bundle.copy_of("libuct_ib.so.0"), "--add-needed", name)
    bundle.rename(users)
    if arguments.portable:
        for binary in users:
            bundle.drop_absolute_search_paths(binary)


if __name__ == "__main__":
    main()
