"""Installs other MPIs and the linter from conda-forge. Needs no conda."""

import asyncio
import re
from pathlib import Path

import rattler

CACHE = Path(__file__).resolve().parent.parent / ".cache" / "conda"


def install(specification: str, *companions: str) -> Path:
    """Returns the prefix of a package such as "mpich=5", installing it on first need."""
    prefix = CACHE / re.sub(r"\W", "", specification)
    finished = prefix / "finished"
    if not finished.exists():
        print(f"Installing {specification} from conda-forge", flush=True)
        asyncio.run(_install([specification, *companions], prefix))
        finished.touch()
    return prefix


async def _install(specifications: list[str], prefix: Path) -> None:
    packages = await rattler.solve(
        ["conda-forge"],
        specifications,
        gateway=rattler.Gateway(cache_dir=CACHE / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, prefix, cache_dir=CACHE / "packages", show_progress=False)
