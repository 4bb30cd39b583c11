"""Heat flows through a plate while the world that computes it grows from 2 ranks to 6, loses a node
and replaces it. The answer is that of an undisturbed run, bit for bit.

The work goes in stages. Each rank updates a band of rows, and at the end of a stage keeps a copy of
the whole plate. So any survivor can give the newcomers a checkpoint, and a loss costs one stage.
"""

import argparse
import os
import signal
import time
from typing import Any, cast

import numpy as np
import ray

import troupe

ROWS, COLUMNS = 96, 64
STEPS_PER_STAGE = 100
RANKS_BY_STAGE = [2, 4, 6, 6, 6]
STAGE_OF_LOSS = 3


def cold_plate() -> np.ndarray:
    """With a border of fixed temperatures, whose left edge is hot."""
    plate = np.zeros((ROWS + 2, COLUMNS + 2))
    plate[:, 0] = np.linspace(50, 100, ROWS + 2)
    return plate


def relax(band: np.ndarray) -> None:
    band[1:-1, 1:-1] = (band[:-2, 1:-1] + band[2:, 1:-1] + band[1:-1, :-2] + band[1:-1, 2:]) / 4


def exchange_edges(comm: troupe.Communicator, band: np.ndarray) -> None:
    requests: list[troupe.Request[Any]] = []
    for neighbour, edge, halo in ((comm.rank - 1, 1, 0), (comm.rank + 1, -2, -1)):
        if 0 <= neighbour < comm.size:
            requests += [comm.irecv(neighbour, out=band[halo]), comm.isend(band[edge], neighbour)]
    for request in requests:
        request.wait()


class Solver:
    def __init__(self) -> None:
        self.stage, self.plate = 0, cold_plate()
        self.fate: str | None = None

    def node(self) -> str:
        return str(ray.util.get_node_ip_address())

    def doom(self, fate: str) -> None:
        """Half way through its next stage it will "die", or "wait" for its node to be stopped."""
        self.fate = fate

    def advance(self, stage: int) -> np.ndarray:
        """Returns the plate at the end of that stage."""
        comm = troupe.world()  # After a reform, this is the new communicator.
        stages = comm.allgather(np.array(self.stage))
        self.plate = comm.bcast(self.plate, root=int(stages.argmax()))
        self.stage = int(stages.max())
        if self.stage < stage:
            raise RuntimeError("every copy of the checkpoint has been lost")
        if self.stage == stage:  # Or else a survivor had finished it before the loss.
            self.plate[1:-1] = comm.allgather(self.relax_own_rows(comm), concat=True)
            self.stage += 1
        return self.plate

    def relax_own_rows(self, comm: troupe.Communicator) -> np.ndarray:
        first, end = (ROWS * rank // comm.size for rank in (comm.rank, comm.rank + 1))
        band = self.plate[first : end + 2].copy()
        for step in range(STEPS_PER_STAGE):
            if self.fate and step == STEPS_PER_STAGE // 2:
                if self.fate == "wait":
                    time.sleep(3600)
                os.kill(os.getpid(), signal.SIGKILL)
            exchange_edges(comm, band)
            relax(band)
        return band[1:-1]


def run_stage(world: troupe.ray.World, stage: int, new_solver: Any) -> np.ndarray:
    """Repeats the stage until no rank is lost in it."""
    while True:
        calls = [solver.advance.remote(stage) for solver in world.actors]
        members, plates = list(world.actors), []
        for rank, call in enumerate(calls):
            try:
                plates.append(ray.get(call))
            except troupe.PeerLostError:
                continue  # This rank has survived.
            except ray.exceptions.RayActorError:
                print(f"stage {stage}: rank {rank} is lost")
                members[rank] = new_solver()
        if len(plates) == world.size:
            return np.asarray(plates[0])
        reform(world, members, new_solver)


def reform(world: troupe.ray.World, members: list[Any], new_solver: Any) -> None:
    """Also replaces any that die meanwhile. New actors may have to wait for a new node."""
    while True:
        try:
            return world.reform(members, timeout=600)
        except troupe.PeerLostError as error:
            members[cast(int, error.rank)] = new_solver()


def arrange_loss(world: troupe.ray.World, is_real: bool) -> None:
    """Of the ranks on a node other than the driver's, or if there is none of the last two."""
    nodes = ray.get([solver.node.remote() for solver in world.actors])
    doomed_node = max(set(nodes) - {ray.util.get_node_ip_address()}, default=None)
    if is_real and doomed_node is None:
        raise SystemExit("--real-loss needs ranks on a node other than the driver's")
    doomed = [each for each, node in zip(world.actors, nodes, strict=True) if node == doomed_node]
    fate = "wait" if is_real else "die"
    ray.get([solver.doom.remote(fate) for solver in doomed or world.actors[-2:]])
    if is_real:
        print(f"now stop the node at {doomed_node}, and let another join the cluster")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpus-per-rank", type=float, default=0)
    parser.add_argument(
        "--real-loss",
        action="store_true",
        help="wait for you to stop a node, in place of killing the ranks on it",
    )
    options = parser.parse_args()
    ray.init()
    maker: Any = ray.remote(Solver)
    new_solver = maker.options(num_cpus=options.cpus_per_rank, scheduling_strategy="SPREAD").remote

    with troupe.ray.form_world([new_solver() for _ in range(RANKS_BY_STAGE[0])]) as world:
        for stage, ranks in enumerate(RANKS_BY_STAGE):
            if newcomers := [new_solver() for _ in range(ranks - world.size)]:
                reform(world, world.actors + newcomers, new_solver)
            if stage == STAGE_OF_LOSS:
                arrange_loss(world, options.real_loss)
            plate = run_stage(world, stage, new_solver)
            nodes = sorted(set(ray.get([solver.node.remote() for solver in world.actors])))
            print(f"stage {stage}: done by {world.size} ranks on {', '.join(nodes)}")

    undisturbed = cold_plate()
    for _ in range(len(RANKS_BY_STAGE) * STEPS_PER_STAGE):
        relax(undisturbed)
    assert np.array_equal(plate, undisturbed)
    print(f"mean temperature {plate.mean():.9f}, as in an undisturbed run: correct")


if __name__ == "__main__":
    main()
