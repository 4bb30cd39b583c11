"""Finding a job's program, by the same rules on the driver and on a node."""

import dataclasses
import hashlib
import os
import shutil
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Program:
    name: str  # As the user gave it.
    folder: str  # To run in, if this machine has it.
    search_path: str  # Empty for this machine's own PATH.

    def find(self) -> Path | None:
        return self._find_installed() or self._find_in_folder()

    def is_here(self, digest: str) -> bool:
        """Whether this machine can do without a copy of the driver's file, which has that digest.

        An installed program may differ from the driver's, and needs the files around it. One in the
        working directory that differs is most likely an old build.
        """
        if self._find_installed():
            return True
        path = self._find_in_folder()
        return path is not None and digest_of(path) == digest

    def _find_installed(self) -> Path | None:
        if "/" in self.name and not os.path.isabs(self.name):
            return None
        found = shutil.which(self.name, path=self.search_path or None)
        return Path(found) if found and os.path.isabs(found) else None

    def _find_in_folder(self) -> Path | None:
        path = Path(self.folder if os.access(self.folder, os.X_OK) else ".", self.name)
        return path if os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK) else None


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
