"""Building programs for MPICH, and seeing which MPI they then load."""

import re


def mapped_mpis(output):
    """The MPI libraries in a printed /proc/self/maps."""
    return set(re.findall(r"/.*/libmpi(?:ch|_abi|fort|cxx)?\.so.*", output))


def linked_as_by_conda(mpich):
    return f"-Wl,--disable-new-dtags,-z,now,-rpath,{mpich}/lib"
