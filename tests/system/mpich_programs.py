"""Building programs for MPICH, and seeing which MPI they then load."""

import re

from shell import run


def mapped_mpis(output):
    """The MPI libraries in a printed /proc/self/maps."""
    return set(re.findall(r"/.*/libmpi(?:ch|_abi|fort|cxx)?\.so.*", output))


def linked_as_by_conda(mpich):
    return f"-Wl,--disable-new-dtags,-z,now,-rpath,{mpich}/lib"


def library_for_mpich(mpich, folder):
    """Its `count_ranks` initialises MPI if need be, and adds up a 1 from each rank."""
    source = """#include <mpi.h>
    int count_ranks(void) {
      int flag, one = 1, count = 0;
      MPI_Initialized(&flag);
      if (!flag) MPI_Init(0, 0);
      MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
      return count;
    }"""
    library = folder / "libcount.so"
    flags = [f"-I{mpich}/include", f"-L{mpich}/lib", linked_as_by_conda(mpich), "-lmpi"]
    run("cc", "-shared", "-fPIC", "-xc", "-", *flags, "-o", library, input=source)
    return library
