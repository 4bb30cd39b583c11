"""The sizes of the caches, which tune copies and collectives, come from hwloc."""

import re

from shell import run


def test_ranks_take_the_sizes_that_the_launcher_has_found(mpirun, scenarios):
    def algorithm_with(core_cache_bytes):
        machine = {"HWLOC_SYNTHETIC": f"l2:2(size={core_cache_bytes}) core:1 pu:1"}
        ranks = ["env", "-u", "HWLOC_SYNTHETIC", scenarios, "large_exchange"]
        command = [mpirun, "-n", 2, "--bind-to", "none", *ranks]
        errors = run(*command, env=machine | {"TROUPE_EXPLAIN": 1}).stderr
        return re.search("allreduce on 2 ranks.*", errors)[0]

    # The allreduce is of 16 MiB, and is split between the ranks only if it outgrows a core's cache.
    assert algorithm_with(256 << 10) != algorithm_with(64 << 20)
