"""Device buffers as a user meets them: loading, launching, explaining and failing."""

import os
import re
import shutil
import threading
from pathlib import Path

import pytest

from manual import snippets_of
from shell import HERE, ROOT, run, start

HAS_GPU = Path("/dev/nvidiactl").exists()


@pytest.fixture(scope="module")
def programs(build):
    if not (build / "tests/device/device_scenarios").exists():
        pytest.skip("Troupe was built without the CUDA toolkit")
    return build / "tests/device"


@pytest.fixture(scope="module")
def stand_ins(programs):
    return {"LD_LIBRARY_PATH": programs / "stand_ins"}


@pytest.fixture
def play(build, programs, stand_ins):
    """Runs a scenario on the stand-ins. `odd` holds settings for rank 1 alone."""

    def run_scenario(*words, ranks=2, env=None, odd=None, flags=(), status=0):
        program = [programs / "device_scenarios", *words]
        own = [word for pair in (odd or {}).items() for word in ("-env", *pair)]
        others = [":", *program] * (ranks - 2)
        command = [build / "bin/mpirun", *flags, *program, ":", *own, *program, *others]
        return run(*command, env=stand_ins | (env or {}), status=status)

    return run_scenario


@pytest.fixture(scope="module")
def late_cuda(compiled):
    return compiled("tests/system/late_cuda.c")


def test_a_host_only_program_loads_nothing(mpirun, late_cuda, stand_ins):
    assert run(mpirun, "-n", 2, late_cuda, "-", env=stand_ins).stdout.count("0 mapped") == 2


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
def test_queries_say_that_there_is_no_gpu(late_cuda):
    assert run(late_cuda, "-").stdout == "0 mapped, kinds mpi,system, support 0\n"


def test_cuda_is_never_initialised_for_a_program(play):
    assert play("host_only").stdout == "not initialised, support 1\n" * 2


@pytest.mark.parametrize("env", [{"CUDA_VISIBLE_DEVICES": "none"}, {"STAND_IN_GPUS": 0}])
def test_a_driver_without_a_gpu_is_not_support(play, env):
    assert play("host_only", env=env).stdout.count("support 0") == 2


def test_cuda_may_be_loaded_late(mpirun, late_cuda, stand_ins):
    assert run(mpirun, "-n", 2, late_cuda, env=stand_ins).stdout == "sum 2\n" * 2


def test_the_stand_ins_are_not_installed(prefix):
    assert [path for path in prefix.rglob("*") if re.search("cuda|nccl", path.name)] == []


@pytest.mark.parametrize(
    ("env", "odd", "route"),
    [
        ({}, {}, "NCCL, because the buffers are large"),
        ({"STAND_IN_GPUS": 1}, {}, "staged, because ranks share a GPU"),
        ({}, {"CUDA_VISIBLE_DEVICES": ""}, "staged, because rank 1 has a buffer in host memory"),
        (
            {"CUDA_VISIBLE_DEVICES": ""},
            {"CUDA_VISIBLE_DEVICES": 3},
            "staged, because rank 0 has no GPU",
        ),
        ({}, {"STAND_IN_NCCL_VERSION": 22000}, "staged, because the ranks have different versions"),
        ({"TROUPE_NCCL": 0}, {}, "staged, because TROUPE_NCCL is 0"),
        ({"TROUPE_REPRODUCIBLE": 1}, {}, "staged, because TROUPE_REPRODUCIBLE is 1"),
    ],
)
def test_explain_says_which_way_and_why(play, env, odd, route):
    result = play("sum", env=env | {"TROUPE_EXPLAIN": 1}, odd=odd)
    assert result.stdout.count("sum 2") == 2
    (line,) = set(re.findall("allreduce of device memory: (.*)", result.stderr))
    assert line.startswith(route)


def test_a_rank_may_lack_nccl(play, programs, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(programs / "stand_ins/libcuda.so.1")
    (tmp_path / "libnccl.so.2").symlink_to(programs / "stand_ins/libcuda.so.1")
    result = play("sum", env={"TROUPE_EXPLAIN": 1}, odd={"LD_LIBRARY_PATH": tmp_path})
    assert result.stdout.count("sum 2") == 2
    assert "staged, because rank 1 cannot load NCCL" in result.stderr


def test_communicators_are_cached_and_freed_with_their_owner(play):
    assert play("lifetimes").stdout == "0 3 2 0 \n" * 2


def test_host_memory_that_is_closed_to_the_cpu(play):
    assert play("closed_host_memory").stdout == "no error\n" * 2


@pytest.mark.parametrize(
    ("call", "broken", "text"),
    [
        ("allreduce", "kernel", "unhandled system error\": the stand-in's network is down"),
        ("allreduce", "ncclGetUniqueId", "the stand-in cannot make an id"),
        ("allreduce", "ncclCommInitRankConfig", "the stand-in cannot join"),
        ("allreduce", "cuEventRecord", "CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access"),
        ("send", "kernel", "the stand-in's network is down"),
        ("stream", "kernel", "the stand-in's network is down"),
    ],
)
def test_an_error_reaches_every_rank_with_the_librarys_text(play, call, broken, text):
    lines = play(call, broken, status=3).stdout.splitlines()
    assert len(lines) == 2
    assert all(text in line for line in lines)


def test_a_failed_copy_is_an_error(play):
    output = play("allreduce", "cuMemcpyAsync", env={"TROUPE_NCCL": 0}, status=3).stdout
    assert (
        "rank 1: MPI_Allreduce: CUDA's cuMemcpyAsync failed with CUDA_ERROR_ILLEGAL_ADDRESS"
        in output
    )


def test_an_abort_that_hangs_ends_the_rank(play):
    assert "NCCL has not aborted" in play("allreduce", "ncclCommAbort", status=1).stderr


def test_counts_that_disagree_do_not_reach_nccl(play):
    assert "100001 x MPI_INT but rank 0 passed 100000" in play("disagree", status=3).stdout


def test_host_and_device_may_not_meet_on_a_stream(play):
    assert re.search("on a stream .*the same kind", play("mix_on_stream", status=3).stdout)


# Troupe's mpirun would end the job at once. This launcher leaves the survivor to find out.
@pytest.mark.parametrize("call", ["allreduce", "send", "stream"])
def test_a_death_in_nccl_is_an_error_within_10_seconds(mpich, programs, stand_ins, transport, call):
    ranks = 2 if call == "send" else 4
    wrapper = ["sh", "-c", '"$@" || sleep 20', "-", programs / "device_scenarios", call, "death"]
    command = [mpich / "bin/mpiexec", "-hosts", "localhost", "-n", ranks, *wrapper]
    with start(*command, env=stand_ins | transport) as job:
        alarm = threading.Timer(10, job.terminate)
        alarm.start()
        lines = [job.stdout.readline() for _ in range(ranks - 1)]
        alarm.cancel()
        job.terminate()
    for line in lines:
        assert re.search(r"rank 1 .*\(MPIX_ERR_PROC_FAILED\)", line)


@pytest.mark.parametrize(
    ("flags", "visible", "expected"),
    [
        ("-n 2 --gpus-per-rank 3", {}, ["0,1,2", "3,4,5"]),
        ("-n 2 --gpus-per-rank 1", {"CUDA_VISIBLE_DEVICES": "6,2,5"}, ["6", "2"]),
    ],
)
def test_mpirun_hands_out_gpus(mpirun, stand_ins, flags, visible, expected):
    command = [
        mpirun,
        *flags.split(),
        "-l",
        "--report-bindings",
        "printenv",
        "CUDA_VISIBLE_DEVICES",
    ]
    result = run(*command, env=stand_ins | visible)
    assert [line.split()[1] for line in sorted(result.stdout.splitlines())] == expected
    assert f"and has GPUs {expected[1]}" in result.stderr


def test_mpirun_refuses_to_hand_out_too_many(mpirun, stand_ins):
    result = run(mpirun, "-n", 3, "--gpus-per-rank", 3, "echo", env=stand_ins, status=1)
    assert re.search("needs 9 GPUs for the 3 ranks on .*, where 8 are visible", result.stderr)
    assert result.stdout == ""


def test_ranks_that_were_handed_gpus_use_nccl(play):
    result = play("sum", flags=["--gpus-per-rank", 1], env={"TROUPE_EXPLAIN": 1})
    assert result.stdout == "GPU 0, sum 2\n" * 2
    assert "allreduce of device memory: NCCL" in result.stderr


def test_info_shows_the_devices_or_why_not(prefix, stand_ins):
    info = run(prefix / "bin/troupe-info", env=stand_ins).stdout
    assert re.search(
        r"CUDA driver +available, for CUDA 1\d.*\n +NCCL +available, version 2\.", info
    )
    assert "7: Stand-in GPU at 0000:42:00.0, near CPUs" in info
    info = run(prefix / "bin/troupe-info", env=stand_ins | {"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert re.search("GPUs +not available: .*no CUDA-capable device", info)


@pytest.mark.parametrize("gpus", [1, 2])
def test_the_device_benchmark_runs_and_checks_every_case(build, programs, stand_ins, gpus):
    command = [build / "bin/mpirun", "-n", 2, programs / "device_benchmark", 200_000]
    output = run(*command, env=stand_ins | {"STAND_IN_GPUS": gpus}).stdout
    rows = re.findall(r"^\| ([a-z-]+), 200000 B", output, re.M)
    assert rows == ["allreduce", "allgather", "ping-pong"]
    assert ("| NCCL |" in output) == (gpus == 2)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
@pytest.mark.parametrize("name", ["jacobi", "data_parallel"])
def test_the_cuda_examples_build(prefix, mpirun, tmp_path, name):
    (tmp_path / "troupe").symlink_to(prefix)  # nvcc cannot pass on a path with a space.
    flags = ["-Werror=all-warnings", "-Itroupe/include", "-Ltroupe/lib", "-lmpi_abi"]
    run("nvcc", ROOT / f"mpi-examples/{name}.cu", *flags, "-o", name, cwd=tmp_path)
    result = run(mpirun, "-n", 2, tmp_path / name, status=0 if HAS_GPU else 55)
    assert result.stdout.endswith(": correct\n") if HAS_GPU else "no CUDA driver" in result.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_the_guides_calls_on_streams_compile(prefix, tmp_path):
    (calls,) = snippets_of("docs/gpus.md", "c")
    (tmp_path / "troupe").symlink_to(prefix)
    (tmp_path / "guide.cu").write_text(
        "#include <mpi.h>\n#include <mpi-ext.h>\n__global__ void compute(float*);\n"
        "void step(int blocks, int threads, cudaStream_t stream, float* gradient, int count,"
        f" float* edge, float* halo, int n, int right, int left) {{\n{calls}}}"
    )
    run("nvcc", "-Werror=all-warnings", "-Itroupe/include", "-c", "guide.cu", cwd=tmp_path)


@pytest.mark.slow
def test_a_build_without_the_toolkit_says_so(tmp_path):
    options = ["-DTROUPE_CUDA=OFF", "-DCMAKE_BUILD_TYPE=None"]
    assert "Device support is off" in run("cmake", "-S", ROOT, "-B", tmp_path, *options).stderr
    run("cmake", "--build", tmp_path, "-j", os.cpu_count(), "-t", "troupe-info", timeout=900)
    assert "device support is off" in run(tmp_path / "bin/troupe-info").stdout
    run(tmp_path / "bin/mpicc", HERE / "late_cuda.c", "-o", tmp_path / "program")
    assert run(tmp_path / "program", "-").stdout == "0 mapped, kinds mpi,system, support 0\n"
