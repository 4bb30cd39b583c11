"""Ranks write interleaved columns of an HDF5 file together, plain and compressed."""

import sys
from pathlib import Path

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
values = np.arange(300 * 40, dtype="f8").reshape(300, 40)
own = slice(world.rank, None, world.size)
with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
    for name, options in {"plain": {}, "gzip": {"chunks": (64, 8), "compression": "gzip"}}.items():
        dataset = file.create_dataset(name, values.shape, values.dtype, **options)
        with dataset.collective:
            dataset[:, own] = values[:, own]
print(Path("/proc/self/maps").read_text())
