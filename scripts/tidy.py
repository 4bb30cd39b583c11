"""Usage: tidy.py BUILD_FOLDER [FILE...]. Runs clang-tidy on those, or on all that is compiled.

The files of a target that is compiled in batches are checked all together, which also finds names
that would clash in some batch. They are pasted into one file, since some checks ignore a file that
is only included.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import conda_forge

ROOT = Path(__file__).resolve().parent.parent
CACHE = (ROOT / ".cache").resolve()  # nanobind's sources are there.
# Debian's is older, and spends most of its time in system headers.
TIDY = conda_forge.install("clang-tools=22", "clang-22") / "bin/clang-tidy"


@dataclass
class Batch:
    file: Path
    sources: list[Path]

    def locate(self, line: int) -> str:
        """Where a line of the pasted file came from."""
        for source in self.sources:
            if line <= (length := source.read_text().count("\n")):
                break
            line -= length
        return f"{source}:{line}"

    def check(self) -> bool:
        command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", self.file.parent]
        result = subprocess.run([*map(str, command), self.file], capture_output=True, text=True)
        if result.returncode != 0:
            place = re.compile(re.escape(str(self.file)) + r":(\d+)")
            output = result.stdout + result.stderr
            print(place.sub(lambda found: self.locate(int(found[1])), output), flush=True)
        return result.returncode == 0


def sources_of(compiled: Path) -> list[Path]:
    if compiled.parent.name != "Unity":
        return [compiled]
    return list(map(Path, re.findall(r'#include "(.+)"', compiled.read_text())))


def write_batches(build: Path, folder: Path) -> list[Batch]:
    """An entry point is checked once, and not for each front."""
    batches: dict[Path, Batch] = {}
    entries, seen = [], set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiled = Path(entry["file"])
        sources = [each for each in sources_of(compiled) if each not in seen]
        if not sources or sources[0].is_relative_to(build) or sources[0].is_relative_to(CACHE):
            continue
        seen.update(sources)
        key = compiled.parent if compiled.parent.name == "Unity" else compiled
        if key not in batches:
            file = folder / f"{len(batches)}{sources[0].suffix}"
            batches[key] = Batch(file, [])
            flags = re.sub(r"-mmemset-strategy=\S*|-Wno-subobject-linkage", "", entry["command"])
            command = f'{flags.rpartition(" -o ")[0]} -iquote "{sources[0].parent}" -c "{file}"'
            entries.append({"directory": str(folder), "file": str(file), "command": command})
        batches[key].sources += sources
    for batch in batches.values():
        batch.file.write_text("".join(source.read_text() for source in batch.sources))
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    return list(batches.values())


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    (folder := build / "tidy").mkdir(exist_ok=True)
    batches = write_batches(build, folder)
    for name in sys.argv[2:]:
        if not any(Path(name).resolve() in batch.sources for batch in batches):
            sys.exit(f"tidy.py: {build} does not compile {name}")
    if chosen := {Path(name).resolve() for name in sys.argv[2:]}:
        batches = [batch for batch in batches if chosen.intersection(batch.sources)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sys.exit(not all(list(pool.map(Batch.check, batches))))


if __name__ == "__main__":
    main()
