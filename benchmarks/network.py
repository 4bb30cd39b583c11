"""Times ping-pong between host1 and host2 of tests/rigs/hosts, beside bare UCX."""

import argparse
import os
import subprocess
import time

import results
from libraries import ROOT, troupe

TRIPS = {8: 20_000, 1 << 20: 300}  # By size.
UCX_TESTS = {"UCX tags": "tag_lat", "UCX AM": "ucp_am_lat"}
FIRST_CPU, SECOND_CPU = map(str, sorted(os.sched_getaffinity(0))[:2])
PROGRAM = ROOT / "build/benchmark-Troupe"


def time_troupe(size: int) -> float:
    command = [str(PROGRAM), "ping-pong", str(size)]
    first = ["-H", "host1", "taskset", "-c", FIRST_CPU, *command]
    second = ["-H", "host2", "taskset", "-c", SECOND_CPU, *command]
    (sample,) = results.parse("Troupe", troupe().run(1, [*first, ":", *second]))
    return sample.microseconds


def time_ucx(test: str, size: int) -> float:
    trips = TRIPS[size]
    options = f"-t {test} -s {size} -n {trips} -w {trips // 10} -c {FIRST_CPU} -f".split()
    server = ["on-host", "host2", "ucx_perftest", "-c", SECOND_CPU]
    with subprocess.Popen(server, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        time.sleep(0.2)  # For it to listen.
        output = subprocess.check_output(["ucx_perftest", "host2", *options], text=True, timeout=60)
    return float(output.splitlines()[-1].split()[3])  # The mean, as ours is.


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark network", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="runs of each (default 9)")
    rounds = parser.parse_args().rounds
    if rounds < results.FEWEST_SAMPLES:
        parser.error(f"--rounds is {rounds}, but must be {results.FEWEST_SAMPLES} or more")
    os.environ["TROUPE_SSH"] = "on-host"
    troupe().compile(ROOT / "benchmarks/benchmark.c", PROGRAM)

    samples = []
    for _ in range(rounds):
        for size in TRIPS:
            times = {"Troupe": time_troupe(size)}
            times |= {name: time_ucx(test, size) for name, test in UCX_TESTS.items()}
            samples += [results.Sample(name, "ping-pong", size, times[name], 0) for name in times]
    labels = list(dict.fromkeys(map(results.label_of, samples)))
    print(results.table(results.rows_of(samples, ["Troupe", *UCX_TESTS], labels)))


if __name__ == "__main__":
    main()
