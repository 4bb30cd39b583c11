"""Troupe on Ray clusters."""

from troupe.ray._command import JobError
from troupe.ray._command import run_command as run
from troupe.ray._placement import ResourceError

__all__ = ["JobError", "ResourceError", "run"]
