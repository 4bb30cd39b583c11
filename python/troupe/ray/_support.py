"""Whether the installed Ray has what an adapter plugs into. These parts move between versions."""

import functools
import importlib
import re

import ray

from troupe._errors import Error

NAME = "TROUPE"  # Ray turns the names of backends and transports into capitals.
OLDEST = (2, 56)
NEWEST_TESTED = (2, 61)


def require(call: str, *parts: str) -> None:
    """Each part is written "module:attribute.attribute"."""
    oldest, newest = ("{}.{}".format(*version) for version in (OLDEST, NEWEST_TESTED))
    advice = f"install one from {oldest} to {newest}, as with `pip install 'ray=={newest}.*'`"
    if tuple(map(int, re.findall(r"\d+", ray.__version__)[:2])) < OLDEST:
        raise Error(f"{call}: Ray {ray.__version__} is too old; {advice}")
    for part in parts:
        module, attributes = part.split(":")
        try:
            functools.reduce(getattr, attributes.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            raise Error(
                f"{call}: Ray {ray.__version__} is not supported, as it has no "
                f"{module}.{attributes}; {advice}"
            ) from error
