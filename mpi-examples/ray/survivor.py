"""Power iteration on four actors, one of which dies. The others shrink their world and finish, and
a replacement then joins them."""

import os
import signal

import numpy as np
import ray

import troupe

ORDER = 24
STEPS = 2000


@ray.remote(num_cpus=0)
class Solver:
    def solve(self, victim: int | None = None) -> tuple[float, int]:
        """The largest eigenvalue, and how many actors were left to find it."""
        comm = troupe.world()
        dies = comm.rank == victim
        matrix = 2 * np.eye(ORDER) + np.eye(ORDER, k=1) + np.eye(ORDER, k=-1)
        vectors = {0: np.ones(ORDER)}  # By step. No member is more than a step ahead of another.
        step, is_in_step = 0, True
        while step < STEPS or not is_in_step:
            if dies and step == STEPS // 3:
                os.kill(os.getpid(), signal.SIGKILL)
            try:
                if not is_in_step:
                    step, is_in_step = int(comm.allreduce(step, op="min")), True
                share = np.zeros(ORDER)
                share[comm.rank :: comm.size] = matrix[comm.rank :: comm.size] @ vectors[step]
                product = comm.allreduce(share)
                vectors = {step: vectors[step], step + 1: product / np.linalg.norm(product)}
                step += 1
            except troupe.PeerLostError:
                comm, is_in_step = comm.shrink(), False
        return float(np.linalg.norm(matrix @ vectors[step])), comm.size


def main() -> None:
    ray.init()
    exact = 2 + 2 * np.cos(np.pi / (ORDER + 1))
    solvers = [Solver.remote() for _ in range(4)]
    with troupe.ray.form_world(solvers) as world:
        calls = [solver.solve.remote(victim=1) for solver in solvers]
        results = ray.get(calls[:1] + calls[2:])
        solvers[1] = Solver.remote()
        world.reform(solvers)
        results += ray.get([solver.solve.remote() for solver in solvers])
    assert np.allclose(results, [(exact, 3)] * 3 + [(exact, 4)] * 4, rtol=0, atol=1e-9), results
    print(f"eigenvalue {exact:.9f} on 3 survivors, and again with a replacement: correct")


if __name__ == "__main__":
    main()
