"""Installs other MPIs from conda-forge, for the tests and the benchmark. Needs no conda."""

import asyncio
import re
from pathlib import Path

import rattler

CACHE = Path(__file__).resolve().parent.parent / ".cache" / "conda"


def install(specification: str) -> Path:
    """Returns the prefix of a package such as "mpich=5", installing it on first need."""
    prefix = CACHE / re.sub(r"\W", "", specification)
    finished = prefix / "finished"
    if not finished.exists():
        print(f"Installing {specification} from conda-forge", flush=True)
        asyncio.run(_install(specification, prefix))
        finished.touch()
    return prefix


async def _install(specification: str, prefix: Path) -> None:
    packages = await rattler.solve(
        ["conda-forge"],
        [specification],
        gateway=rattler.Gateway(cache_dir=CACHE / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, prefix, cache_dir=CACHE / "packages", show_progress=False)
