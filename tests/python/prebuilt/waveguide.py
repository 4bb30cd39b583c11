"""Meep sends a wave along a guide, and saves the field."""

import sys
from pathlib import Path

import meep
import numpy as np

cell = meep.Vector3(16, 8)
simulation = meep.Simulation(
    cell_size=cell,
    boundary_layers=[meep.PML(1)],
    geometry=[meep.Block(meep.Vector3(meep.inf, 1), material=meep.Medium(epsilon=12))],
    sources=[meep.Source(meep.ContinuousSource(frequency=0.15), meep.Ez, meep.Vector3(-7))],
    resolution=10,
)
simulation.run(until=50)
field = simulation.get_array(center=meep.Vector3(), size=cell, component=meep.Ez)
if meep.am_master():
    np.savez(sys.argv[1], field=field, ranks=meep.count_processors())
    print(Path("/proc/self/maps").read_text())
