"""Uses other copies of UCX, hwloc and PMIx beside the bundled ones, in each rank of a job.

Usage: other_copies.py before|after FOLDER, where the first says when the others are loaded.
"""

import ctypes
import os
import re
import sys
from pathlib import Path

when, folder = sys.argv[1:]
# In the global scope, each copy would take the other's calls if their symbols had the same names.
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
everything = ctypes.CDLL(None)


def use_the_others():
    for name in ("libucp.so.0", "libhwloc.so.15", "libpmix.so.2"):
        ctypes.CDLL(f"{folder}/{name}", os.RTLD_NOW | os.RTLD_GLOBAL)
    topology, context = ctypes.c_void_p(), ctypes.c_void_p()
    assert everything.hwloc_topology_init(ctypes.byref(topology)) == 0
    assert everything.hwloc_topology_load(topology) == 0
    assert everything.PMIx_Initialized() == 0
    # A ucp_params_t that asks for tag matching. Starting UCX loads its modules.
    parameters = (ctypes.c_uint64 * 32)(1, 1)
    assert everything.ucp_init_version(1, 13, parameters, None, ctypes.byref(context)) == 0


def use_troupe():
    import numpy as np

    import troupe

    assert (troupe.world().allreduce(np.ones(1 << 18)) == troupe.world().size).all()


def code_of_munmap():
    return ctypes.string_at(ctypes.cast(everything.munmap, ctypes.c_void_p), 16)


if when == "before":
    use_the_others()
code = code_of_munmap()
use_troupe()
assert code_of_munmap() == code, "Another UCX would no longer hear of unmapped memory"
if when == "after":
    use_the_others()
use_troupe()

maps = Path("/proc/self/maps").read_text()
assert "/bundled/pmix/pmix_mca_pcompress_zlib.so" in maps
for name in ("ucp", "ucs", "uct", "ucm", "uct_cma", "hwloc", "pmix"):
    ours, other = sorted(
        set(re.findall(rf" (/.*/lib{name}\..*)", maps)), key=lambda path: ".troupe." not in path
    )
    assert re.search(rf"/troupe/bundled/(ucx/)?lib{name}\.troupe\.so", ours)
    assert other.startswith(os.path.realpath(folder))
