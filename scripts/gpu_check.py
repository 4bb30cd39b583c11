"""Runs Troupe's device tests, examples, Python checks and benchmarks, and writes a report.

scripts/gpu-check packs this beside all that it runs. It needs only Python, NCCL and the driver.
"""

import argparse
import ctypes
import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
MPIRUN = HERE / "python/troupe/bin/mpirun"
SECONDS_IN_ALL = 450
SECONDS_FOR_A_STEP = 90
SECONDS_KEPT_FOR_A_STEP = 8  # Steps that hang leave the later ones at least this much.
CUDA_OF_EXAMPLES = 13000
NOT_RUN, PASSED = "not run", "passed"


@dataclass
class Machine:
    gpus: int
    cuda_version: int
    has_stand_ins: bool
    cpus: int = len(os.sched_getaffinity(0))


@dataclass
class Step:
    name: str
    ranks: int
    command: list[str | Path]
    settings: dict[str, str] = field(default_factory=dict)
    is_reported: bool = False  # Whether its output belongs in the report even if it passes.
    obstacle: str = ""  # Why this machine cannot run it.


@dataclass
class Result:
    step: Step
    outcome: str
    seconds: float = 0
    output: str = ""


def find_machine(uses_stand_ins: bool) -> Machine:
    count, version = ctypes.c_int(), ctypes.c_int()
    try:
        driver = ctypes.CDLL(f"{HERE}/stand_ins/" * uses_stand_ins + "libcuda.so.1")
        if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
            raise OSError(f"CUDA's error {code}")
    except OSError as error:
        sys.exit(f"Found no GPU ({error}). To try this archive without one, add --stand-ins.")
    driver.cuDriverGetVersion(ctypes.byref(version))
    return Machine(count.value, version.value, uses_stand_ins)


def has_module(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def environment_for(machine: Machine) -> dict[str, str]:
    # The machine's frameworks expect its own NumPy. Its mpi4py may be built for another MPI.
    packages = (HERE / "packages").iterdir()
    lacking = [each for each in packages if each.name == "mpi4py" or not has_module(each.name)]
    nvidia = importlib.util.find_spec("nvidia")
    libraries = [f"{HERE}/stand_ins"] * machine.has_stand_ins
    if nvidia:  # NCCL may be there only as PyTorch's wheel of it.
        libraries += [f"{each}/nccl/lib" for each in nvidia.submodule_search_locations or ()]

    def before(name: str, folders: list[str]) -> str:
        return os.pathsep.join(filter(None, [*folders, os.environ.get(name)]))

    return os.environ | {
        "PYTHONPATH": before("PYTHONPATH", list(map(str, [HERE / "python", *lacking]))),
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", libraries),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Ranks may share a GPU.
        # Nothing here leaves the machine.
        "NCCL_RAS_ENABLE": "0",
        "NCCL_SOCKET_IFNAME": "lo",
        "UCX_NET_DEVICES": "lo",
        "UCX_TLS": "tcp",
    }


def device_tests(machine: Machine) -> Iterator[Step]:
    tests: list[str | Path] = [PROGRAMS / "device_tests", "--gtest_brief=1"]
    for ranks in sorted({1, 2, 3, machine.gpus}):
        yield Step("Device tests", ranks, tests)
    half = max(2, machine.gpus // 2)
    yield Step("Device tests, as two nodes", 2 * half, tests, {"TROUPE_NODE_SIZE": str(half)})
    threads = {"TEST_WITH_THREADS": "1", "TROUPE_PROGRESS_THREAD": "1"}
    yield Step("Device tests, with threads", 2, tests, threads)
    if machine.gpus > 1:
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        yield Step("Device tests, on one GPU", 2, tests, {"CUDA_VISIBLE_DEVICES": first})


def examples(machine: Machine) -> Iterator[Step]:
    yield Step("heat.c", max(2, min(machine.cpus, 8)), [PROGRAMS / "heat"])
    obstacle = ""
    if machine.has_stand_ins:
        obstacle = "the stand-ins cannot run kernels"
    elif machine.cuda_version < CUDA_OF_EXAMPLES:
        obstacle = f"it needs a driver for CUDA {CUDA_OF_EXAMPLES // 1000}"
    for name in "jacobi", "data_parallel":
        for ranks in sorted({1, max(2, machine.gpus)}):
            yield Step(f"{name}.cu", ranks, [PROGRAMS / name], obstacle=obstacle)


def python_checks(machine: Machine) -> Iterator[Step]:
    pytest: list[str | Path] = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider"]
    suites = HERE / "tests"
    yield Step("Python, with NumPy", 2, [*pytest, suites])
    yield Step("Python, with the driver", 2, [*pytest, suites / "devices.py"])
    for name in "torch", "jax", "cupy":
        step = Step(f"Python, with {name}", 2, [*pytest, suites / "gpu_arrays.py", "-k", name])
        if not has_module(name):
            step.obstacle = f"{name} is not installed"
        elif machine.has_stand_ins:
            step.obstacle = "the stand-ins cannot run kernels"
        step.settings["TEST_NEEDS_GPU"] = "1"
        yield step


def benchmarks(machine: Machine) -> Iterator[Step]:
    # The stand-ins copy on the CPU, so their figures mean nothing.
    sizes = ["200000"] if machine.has_stand_ins else []
    for ranks in sorted({2, max(2, machine.gpus)}):
        command: list[str | Path] = [PROGRAMS / "device_benchmark", *sizes]
        yield Step("Device benchmark", ranks, command, is_reported=True)
    messages = "ping-pong 8 4K 64K 1M 16M stream 8 64K"
    yield Step("Host messages", 2, [PROGRAMS / "benchmark", *messages.split()], is_reported=True)
    collectives = "barrier allreduce 8 64K 1M broadcast 8 64K 1M allgather 8 64K alltoall 8 64K"
    powers = {2**power for power in range(1, machine.cpus.bit_length())}
    for ranks in sorted(powers | {max(2, machine.cpus)}):
        command = [PROGRAMS / "benchmark", *collectives.split()]
        yield Step("Host collectives", ranks, command, is_reported=True)


def run(step: Step, environment: dict[str, str], limit: float) -> Result:
    if step.obstacle:
        return Result(step, f"{NOT_RUN}: {step.obstacle}")
    began = time.monotonic()
    # Not a pipe, which a rank that is stuck in the driver would hold open.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            status = subprocess.run(
                [MPIRUN, "-n", str(step.ranks), *step.command],
                env=environment | step.settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=limit,
            ).returncode
            outcome = f"FAILED with status {status}" if status else PASSED
        except subprocess.TimeoutExpired:
            outcome = "FAILED: out of time"
        output.seek(0)
        return Result(step, outcome, time.monotonic() - began, output.read())


def has_failed(result: Result) -> bool:
    return not result.outcome.startswith((PASSED, NOT_RUN))


def row_of(result: Result) -> str:
    step = result.step
    return f"| {step.name} | {step.ranks} | {result.seconds:.0f} | {result.outcome} |"


def report_of(machine: Machine, results: list[Result]) -> str:
    gpus = "stand-ins for GPUs, and NO REAL GPU" if machine.has_stand_ins else "GPUs"
    lines = [
        f"# Troupe {(HERE / 'version').read_text().strip()} on {machine.gpus} {gpus}\n",
        f"{machine.cpus} CPUs, {platform.platform()}, Python {platform.python_version()}.\n",
        "| step | ranks | seconds | outcome |\n| --- | ---: | ---: | --- |",
        *map(row_of, results),
        "\nA line of a host benchmark has the case, the bytes, the kind of data, and the",
        "microseconds for one operation and for a cache line to pass between two ranks,",
        "before and after.",
    ]
    for result in results:
        if result.step.is_reported or has_failed(result):
            lines.append(f"\n## {result.step.name}, on {result.step.ranks}\n")
            lines += [f"    {line}" for line in result.output.splitlines()[-200:]]
    return "\n".join(lines) + "\n"


def main() -> None:
    deadline = time.monotonic() + SECONDS_IN_ALL
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default="gpu-report.md", help="the file to write")
    parser.add_argument("--stand-ins", action="store_true", help="use no real GPU")
    options = parser.parse_args()
    tag = sys.implementation.cache_tag
    if not any((HERE / "python/troupe").glob(f"_core.{tag}-*")):
        sys.exit(f"This archive has no package for {tag}; give scripts/gpu-check that version.")
    machine = find_machine(options.stand_ins)
    environment = environment_for(machine)

    steps = [Step("The machine", 1, [MPIRUN.with_name("troupe-info")], is_reported=True)]
    for group in device_tests, examples, python_checks, benchmarks:
        steps += group(machine)
    results: list[Result] = []
    for index, step in enumerate(steps):
        # Before each step, so that there is a report even if the machine is taken away.
        options.report.write_text(report_of(machine, results))
        kept = SECONDS_KEPT_FOR_A_STEP * (len(steps) - index - 1)
        limit = min(SECONDS_FOR_A_STEP, deadline - time.monotonic() - kept)
        results.append(run(step, environment, limit))
        print(row_of(results[-1]), flush=True)
    options.report.write_text(report_of(machine, results))
    print(f"The report is in {options.report}.")
    sys.exit(any(map(has_failed, results)))


if __name__ == "__main__":
    main()
