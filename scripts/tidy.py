"""Usage: tidy.py BUILD_FOLDER [FILE...]. Runs clang-tidy on those, or on all that is compiled."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import conda_forge

ROOT = Path(__file__).resolve().parent.parent
# Debian's is older, and spends most of its time in system headers.
TOOLS = conda_forge.install("clang-tools=22", "clang-22") / "bin"


def precompile(command: str, folder: Path) -> str:
    """Clang cannot read GCC's precompiled header. Returns the option that gives it its own."""
    header = Path(re.findall(r"-include (\S+)", command)[0])
    copy = folder / f"{header.parent.stem}.hpp"
    # Without CMake's pragma, which would exempt our headers from the checks.
    copy.write_text("\n".join(re.findall(r"#include .*", header.read_text())) + "\n")
    options = shlex.split(command.partition("-Winvalid-pch")[0])[1:]
    options += ["-fpch-instantiate-templates", copy.name, "-o", f"{copy.name}.pch"]
    subprocess.run([TOOLS / "clang++-22", *options], cwd=folder, check=True)
    return f"-include-pch {copy.name}.pch"


def write_commands(build: Path, folder: Path) -> list[Path]:
    """Returns our files. An entry point is listed once, and not for each front."""
    text = re.sub(r"-mmemset-strategy=\S*", "", (build / "compile_commands.json").read_text())
    entries = {Path(entry["file"]): entry for entry in reversed(json.loads(text))}
    ours = {
        file: entry
        for file, entry in entries.items()
        if not file.is_relative_to(build) and not file.is_relative_to(ROOT / ".cache")
    }
    options: dict[str, str] = {}
    for entry in ours.values():
        if found := re.search(r"-Winvalid-pch -include \S+", entry["command"]):
            if found[0] not in options:
                options[found[0]] = precompile(entry["command"], folder)
            entry["command"] = entry["command"].replace(found[0], options[found[0]])
            entry["directory"] = str(folder)
    (folder / "compile_commands.json").write_text(json.dumps(list(ours.values())))
    return list(ours)


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    folder = build / "tidy"
    folder.mkdir(exist_ok=True)
    files = write_commands(build, folder)

    def passes(file: Path | str) -> bool:
        result = subprocess.run(
            [TOOLS / "clang-tidy", "--quiet", "-p", folder, file], capture_output=True, text=True
        )
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sys.exit(not all(list(pool.map(passes, sys.argv[2:] or files))))


if __name__ == "__main__":
    main()
