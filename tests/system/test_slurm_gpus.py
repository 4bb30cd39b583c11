"""mpirun in batch jobs whose options srun would otherwise apply to the agents' steps."""

import pytest

from rigs import rig


@pytest.fixture(scope="module")
def slurm():
    with rig("slurm", "--gpus") as made:
        yield made


def output_of(slurm, folder, options, *commands):
    (folder / "job").write_text("\n".join(["#!/bin/sh", *commands, "touch done\n"]))
    slurm.run("sbatch", "--quiet", "-N2", "-o", "out", *options.split(), "job", cwd=folder)
    slurm.run("sh", "-c", "until [ -e done ]; do sleep 0.05; done", cwd=folder)
    return (folder / "out").read_text().splitlines()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "options",
    [
        "--ntasks-per-node=4 --gpus-per-task=1",
        "--ntasks-per-node=4 --gpus=8",
        slow("--ntasks-per-node=4 --gpus-per-node=4 --gpu-bind=single:1"),
        slow("--ntasks-per-node=4 --gres=gpu:4 --cpus-per-gpu=2 --mem-per-gpu=10"),
        slow("--ntasks-per-gpu=1 --gpus=8"),
        slow("--ntasks-per-node=4 --gpus-per-task=1 --hint=nomultithread --mem-per-cpu=10"),
        slow("--ntasks-per-node=4 --gpus-per-task=1 --threads-per-core=1 -m plane=2"),
        slow("--ntasks-per-node=4 --gpus-per-task=1 -c2 --exclusive --export=NONE --mem=10"),
    ],
)
def test_ranks_see_all_of_the_jobs_gpus_on_their_node(slurm, mpirun, tmp_path, options):
    command = f"'{mpirun}' sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'"
    output = output_of(slurm, tmp_path, options, command)
    assert sorted(output) == ["host1 0,1,2,3"] * 4 + ["host2 0,1,2,3"] * 4


def test_each_node_has_its_own_values_and_the_jobs(slurm, mpirun, tmp_path):
    show = "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $ROCR_VISIBLE_DEVICES $SLURM_GPUS_ON_NODE"
    command = f"'{mpirun}' -N 1 sh -c 'echo {show} $SLURM_CPUS_ON_NODE $SLURM_NTASKS'"
    output = output_of(slurm, tmp_path, "-n5 --gpus-per-task=1 -c2", command)
    assert sorted(output) == ["host1 0,1,2,3 0,1,2,3 4 8 5", "host2 0 0 1 2 5"]


def test_the_users_settings_for_srun_reach_the_ranks_and_not_the_step(slurm, mpirun, tmp_path):
    settings = "SLURM_LABELIO=1 SLURM_STDERRMODE=none SRUN_CPUS_PER_TASK=99 SLURM_GRES=gpu:9"
    command = f"{settings} '{mpirun}' printenv SRUN_CPUS_PER_TASK PWD"
    assert output_of(slurm, tmp_path, "-n2", command) == ["99", str(tmp_path)] * 2
