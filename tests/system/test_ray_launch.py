"""MPI programs on Ray: mpirun --ray, and troupe.ray.run with a command."""

import os
import re
import signal
import sys
import textwrap
import uuid
from pathlib import Path

import pytest

import ray_cluster
from shell import eventually, processes_with

HELLO = [f"rank {rank} of 2, sum 1" for rank in range(2)]


@pytest.fixture(scope="module")
def cluster(build):
    with ray_cluster.one_node(build, cpus=4, gpus=4) as made:
        yield made


@pytest.fixture(scope="module")
def two_nodes(build):
    with ray_cluster.two_nodes(build, cpus=2) as made:
        yield made


def driver(source):
    preamble = "import os, sys, time, pytest, ray, troupe.ray\nray.init(logging_level='error')\n"
    return sys.executable, "-c", preamble + textwrap.dedent(source)


def lines(text):
    return sorted(text.splitlines())


def job_processes(cluster):
    names = ("mpirun", "troupe-agent", "troupe-keeper", "scenarios", "ray::Node")
    return {id: name for id, name in cluster.processes().items() if name.startswith(names)}


def assert_nothing_is_left(cluster):
    assert eventually(lambda: not job_processes(cluster)), job_processes(cluster)
    check = """
        from shell import eventually
        states = lambda table: {entry.get("state") or entry["State"] for entry in table().values()}
        assert eventually(lambda: states(ray.util.placement_group_table) <= {"REMOVED"})
        assert eventually(lambda: states(ray._private.state.actors) <= {"DEAD"})
        """
    cluster.run(*driver(check))


def test_mpirun_runs_programs_and_gives_rank_0_the_input(cluster, mpirun, scenarios):
    first = ["-n", 1, "sh", "-c", 'cat; exec "$0" hello', scenarios]
    result = cluster.run(mpirun, "--ray", *first, ":", "-n", 1, scenarios, "hello", input="typed\n")
    assert (lines(result.stdout), result.stderr) == ([*HELLO, "typed"], "")
    assert not job_processes(cluster)


def test_ranks_find_their_place_in_the_environment(cluster, mpirun):
    script = "echo $PMI_RANK $OMPI_COMM_WORLD_SIZE $MPI_LOCALRANKID $OMPI_COMM_WORLD_LOCAL_SIZE"
    result = cluster.run(mpirun, "--ray", "-n", 2, "sh", "-c", script, env={"PMI_RANK": 7})
    assert lines(result.stdout) == ["0 2 0 2", "1 2 1 2"]


def test_mpirun_passes_on_the_exit_status(cluster, mpirun, scenarios):
    result = cluster.run(mpirun, "--ray", "-n", 2, scenarios, "abort_job", 7, status=7)
    assert "last words" in result.stdout
    assert re.search("rank 1 on .* MPI_Abort", result.stderr)


def test_another_mpi_behind_a_wrapper_is_refused(cluster, mpirun, mpich):
    script = f"import ctypes; ctypes.CDLL('{mpich}/lib/libmpi.so.12').MPI_Init(None, None)"
    errors = cluster.run(mpirun, "--ray", "-n", 2, sys.executable, "-c", script, status=1).stderr
    assert "was built for MPICH or Intel MPI, and would be a world of its own" in errors


def test_run_streams_output_and_takes_arguments_as_text(cluster, scenarios):
    source = r"""
        import contextlib, io
        assert troupe.ray.run([sys.argv[1], "hello"], ranks=2) is None
        script = r'printf "%s|" "$@" "$WORD"; printf "\303\251\377" >&2'
        with contextlib.redirect_stdout(io.StringIO()) as output:
            with contextlib.redirect_stderr(io.StringIO()) as errors:
                command = ["sh", "-c", script, "sh", ":", "-n", "", "$(a) b"]
                troupe.ray.run(command, 1, cpus_per_rank=0, env={"WORD": "x=y"})
        assert output.getvalue() == ":|-n||$(a) b|x=y|", output.getvalue()
        assert errors.getvalue() == "é\\xff", errors.getvalue()
        """
    assert lines(cluster.run(*driver(source), scenarios).stdout) == HELLO


def test_run_raises_with_the_failing_rank_and_its_last_output(cluster, scenarios):
    source = r"""
        import pickle
        def failure(*command):
            with pytest.raises(troupe.ray.JobError) as caught:
                troupe.ray.run(command, 2)
            return pickle.loads(pickle.dumps(caught.value))
        error = failure("sh", "-c", "[ $PMIX_RANK = 1 ] || exec sleep 30; seq 200000; exit 3")
        assert (error.rank, error.status) == (1, 3)
        assert error.output.endswith("199999\n200000\n") and len(error.output) <= 4096
        assert "rank 1 on" in str(error) and str(error).endswith("200000")
        error = failure(sys.argv[1], "fail_after_finalize", "5")
        assert (error.rank, error.status, error.output) == (1, 5, "")
        error = failure("./absent")
        assert (error.rank, error.status) == (None, 127) and "./absent" in str(error)
        """
    assert "\n1\n2\n3\n" in "\n" + cluster.run(*driver(source), scenarios).stdout


def test_run_names_a_bad_argument_before_it_starts_ray(cluster):
    cluster.python(
        r"""
        import pytest, ray, troupe.ray
        for kind, complaint, arguments in [
            (TypeError, "command is './a b', but must be a list", {"command": "./a b"}),
            (TypeError, "command has 3 in it", {"command": ["a", 3]}),
            (ValueError, "must begin with a program", {"command": []}),
            (ValueError, "can hold no NUL", {"command": ["a\0"]}),
            (ValueError, "ranks is 0", {"ranks": 0}),
            (ValueError, "must be from 1 to 4096", {"ranks": 5000}),
            (TypeError, "ranks is 2.0, but must be a whole number", {"ranks": 2.0}),
            (ValueError, "cpus_per_rank is nan", {"cpus_per_rank": float("nan")}),
            (ValueError, "cpus_per_rank is 1e-09", {"cpus_per_rank": 1e-9}),
            (TypeError, "gpus_per_rank is 0.5", {"gpus_per_rank": 0.5}),
            (ValueError, "placement is 'tight'", {"placement": "tight"}),
            (ValueError, "wait is -1", {"wait": -1}),
            (TypeError, "env has 'A': 1", {"env": {"A": 1}}),
            (ValueError, "env has the entry 'A=B'", {"env": {"A=B": ""}}),
            (ValueError, 'TROUPE_NODE_SIZE is "two"', {"env": {"TROUPE_NODE_SIZE": "two"}}),
            (ValueError, "--odd is not an option", {"mpirun_options": ["--odd"]}),
        ]:
            arguments = {"command": ["true"], "ranks": 1} | arguments
            with pytest.raises(kind, match="troupe.ray.run: .*" + complaint):
                troupe.ray.run(arguments.pop("command"), **arguments)
        with pytest.raises(TypeError, match="env has 'A': 1"):
            troupe.ray.run(print, ranks=1, env={"A": 1})
        assert not ray.is_initialized()
        """
    )


def test_what_the_cluster_lacks_is_named_at_once(cluster, mpirun):
    errors = cluster.run(mpirun, "--ray", "-n", 3, "--gpus-per-rank", 2, "true", status=1).stderr
    assert "3 ranks need 3 CPUs and 6 GPUs, but the Ray cluster has 4 GPUs, so it lacks 2" in errors


def test_a_shortage_takes_account_of_how_nodes_divide(cluster):
    cluster.python(
        """
        from troupe.ray._placement import describe_shortage
        nodes = [{"CPU": 3}, {"CPU": 3}, {"GPU": 1}]
        assert describe_shortage(60, {"CPU": 0.1}, nodes) == ""
        assert "has 6 CPUs, so it lacks 1 CPU" in describe_shortage(7, {"CPU": 1}, nodes)
        assert "room for only 2 such ranks" in describe_shortage(3, {"CPU": 2}, nodes)
        assert "no node of the Ray cluster has 4 CPUs" in describe_shortage(1, {"CPU": 4}, nodes)
        assert "has 1 CPU and 1 GPU for one" in describe_shortage(1, {"CPU": 1, "GPU": 1}, nodes)
        """
    )


@pytest.mark.slow
def test_a_busy_cluster_is_waited_for(cluster):
    source = """
        import threading
        other = ray.util.placement_group([{"CPU": 3}])
        ray.get(other.ready())
        with pytest.raises(troupe.ray.ResourceError, match="is busy and has 1 CPU free"):
            troupe.ray.run(["true"], 2, wait=0)
        with pytest.raises(troupe.ray.ResourceError, match="gave up after 1 s.* lacks 5 CPUs"):
            troupe.ray.run(["true"], 9, wait=1)
        threading.Timer(3, ray.util.remove_placement_group, [other]).start()
        troupe.ray.run(["echo", "ran"], 2, wait=float("inf"))
        """
    result = cluster.run(*driver(source))
    assert result.stdout.count("ran\n") == 2
    assert "waiting up to" in result.stderr
    assert_nothing_is_left(cluster)


def test_ranks_get_their_own_gpus_and_the_nodes_environment(cluster):
    source = r"""
        ray.shutdown()
        variables = {"BOTH": "node", "GIVEN": "node", "NCCL_DEBUG": "node"}
        ray.init(logging_level="error", runtime_env={"env_vars": variables})
        # Another user of the cluster holds a GPU.
        @ray.remote(num_cpus=0, num_gpus=1)
        class Holder:
            def ids(self): return ray.get_gpu_ids()
        holder = Holder.remote()
        print(*ray.get(holder.ids.remote()))
        os.environ.update(BOTH="driver", ONLY="driver", NCCL_DEBUG="driver")
        os.environ.update(CUDA_VISIBLE_DEVICES="9")
        script = "echo $CUDA_VISIBLE_DEVICES $BOTH $ONLY $NCCL_DEBUG $GIVEN $OMP_NUM_THREADS"
        troupe.ray.run(["sh", "-c", script], 2, cpus_per_rank=2, gpus_per_rank=1,
                       env={"GIVEN": "given"}, mpirun_options=["--report-bindings"])
        """
    result = cluster.run(*driver(source))
    held, *ranks = (line.split() for line in result.stdout.splitlines())
    assert [words[1:] for words in ranks] == [["node", "driver", "driver", "given", "2"]] * 2
    assert len({held[0], ranks[0][0], ranks[1][0]} & set("0123")) == 3
    assert result.stderr.count("is not bound") == 2


def start_hanging(cluster, how, mpirun, scenarios, wait=None):
    """Returns the process, the id of the driver under it, and a word in their environment."""
    marker = str(uuid.uuid4())
    ranks = 9 if wait else 2
    if how == "mpirun":
        options = ["--wait", wait] if wait else []
        command = [mpirun, "--ray", "-n", ranks, *options, scenarios, "hang"]
    else:
        call = f"troupe.ray.run([{str(scenarios)!r}, 'hang'], {ranks}, wait={wait})"
        command = driver(call)
    job = cluster.start(*command, env={"JOB": marker})
    if wait:
        assert "waiting up to" in job.stderr.readline()
    else:
        assert lines(job.stdout.readline() + job.stdout.readline()) == HELLO
    return job, int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text()), marker


@pytest.mark.parametrize("how", ["mpirun", "run"])
@pytest.mark.parametrize(
    ("number", "wait"),
    [
        (signal.SIGKILL, None),
        pytest.param(signal.SIGINT, None, marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, 50, marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, 50, marks=pytest.mark.slow),
    ],
    ids=["killed", "interrupted", "interrupted while reserving", "killed while reserving"],
)
def test_nothing_outlasts_the_driver(cluster, mpirun, scenarios, how, number, wait):
    job, process, marker = start_hanging(cluster, how, mpirun, scenarios, wait)
    os.kill(process, number)
    errors = job.communicate(timeout=10)[1]
    if (how, number) == ("run", signal.SIGINT):
        assert errors.endswith("KeyboardInterrupt\n")
    else:
        assert job.returncode in (-number, 128 + number)
    assert eventually(lambda: not processes_with(marker))
    assert_nothing_is_left(cluster)


@pytest.mark.parametrize(
    ("victim", "complaint"),
    [
        ("ray::Node", "lost the Ray node .*actor"),
        pytest.param("troupe-agent", "lost the Ray node .*agent died", marks=pytest.mark.slow),
    ],
)
def test_the_job_ends_if_a_nodes_part_dies(cluster, mpirun, scenarios, victim, complaint):
    job, _, _ = start_hanging(cluster, "mpirun", mpirun, scenarios)
    (process,) = (id for id, name in job_processes(cluster).items() if name.startswith(victim))
    os.kill(process, signal.SIGKILL)
    assert re.search(complaint, job.communicate(timeout=20)[1])
    assert job.returncode == 1
    assert eventually(lambda: not job_processes(cluster))


def test_mpirun_says_what_keeps_it_from_ray(cluster, mpirun, tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError('No module named ray')")
    (tmp_path / "bare").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"')
    (tmp_path / "bare").chmod(0o755)
    without_ray = f"{tmp_path}:{cluster.settings['PYTHONPATH']}"
    for settings, complaint in [
        ({"TROUPE_PYTHON": "none-such"}, 'TROUPE_PYTHON names: cannot run "none-such"'),
        ({"TROUPE_PYTHON": "false"}, "the Python process that connects mpirun to Ray has ended"),
        ({"TROUPE_PYTHON": tmp_path / "bare"}, "No module named 'troupe'; install troupe-mpi[ray]"),
        ({"PYTHONPATH": without_ray}, "No module named ray; install troupe-mpi[ray]"),
        ({"RAY_ADDRESS": "no port"}, "cannot join a Ray cluster at no port"),
    ]:
        result = cluster.run(mpirun, "--ray", "-n", 1, "true", env=settings, status=1)
        assert complaint in result.stderr


def test_mpirun_says_that_there_is_no_cluster(build, mpirun, hosts, tmp_path):
    nowhere = ray_cluster.Cluster(build, tmp_path, hosts)
    errors = nowhere.run(mpirun, "--ray", "-n", 1, "true", status=1).stderr
    assert "cannot join a Ray cluster on this host; start one with `ray start --head`" in errors


@pytest.mark.slow
def test_mpirun_gives_up_on_a_cluster_that_does_not_answer(build, cluster, mpirun, hosts):
    # In a new home, Ray would stop sooner for want of a token.
    nowhere = ray_cluster.Cluster(build, cluster.settings["HOME"], hosts)
    settings = {"RAY_ADDRESS": "10.77.0.2:6379"}
    errors = nowhere.run(mpirun, "--ray", "-n", 1, "true", env=settings, status=1).stderr
    assert "no Ray cluster at 10.77.0.2:6379 has answered within 30 s" in errors


def test_a_program_is_shipped_to_a_node_that_lacks_it(two_nodes, mpirun, scenarios):
    two_nodes.run("install", "-D", scenarios, "/dev/shm/only here/app")
    result = two_nodes.run(
        mpirun, "--ray", "-n", 4, "./app", "where", cwd="/dev/shm/only here",
        env={"TROUPE_EXPLAIN": 1},
    )  # fmt: skip
    assert lines(result.stdout) == ["0 host1 0 2", "1 host1 0 2", "2 host2 0 2", "3 host2 0 2"]
    assert 'host2 has no folder "/dev/shm/only here", so its ranks run in "/"' in result.stderr
    assert "route: shared memory" in result.stderr
    assert "route: TCP" in result.stderr


def test_a_program_is_shipped_by_a_python_without_memfd_create(cluster):
    """conda's is such a one."""
    cluster.python(
        """
        import os, pathlib, subprocess
        from troupe.ray._node import Node
        for name in dir(os):
            if name.startswith(("memfd_", "MFD_")):
                delattr(os, name)
        path = Node.keep(None, pathlib.Path("/bin/echo").read_bytes())
        assert subprocess.check_output([path, "shipped"]) == b"shipped\\n"
        """
    )


def test_only_a_relative_program_is_replaced_when_it_differs(two_nodes):
    for host in "host1", "host2":
        script = f"#!/bin/sh\necho $(hostname) runs the file of {host}\n"
        two_nodes.run("on-host", host, "cat >/dev/shm/app && chmod +x /dev/shm/app", input=script)
    source = """
        for name in "./app", "/dev/shm/app":
            troupe.ray.run([name], 2, placement="spread")
        """
    output = two_nodes.run(*driver(source), cwd="/dev/shm").stdout
    assert re.findall("host2 runs the file of (.*)", output) == ["host1", "host2"]


@pytest.mark.slow
def test_ranks_are_packed_or_dealt_out(two_nodes, mpirun, scenarios):
    def hosts_for(*options):
        command = [mpirun, "--ray", "-n", 4, "--cpus-per-rank", 0.25, *options, scenarios, "where"]
        return [line.split()[1] for line in lines(two_nodes.run(*command).stdout)]

    assert len(set(hosts_for())) == 1
    assert hosts_for("--map-by", "node")[:2] == ["host1", "host2"]


@pytest.mark.slow
def test_a_pool_of_mpi4py_runs_on_both_nodes(two_nodes, mpirun, tmp_path):
    (tmp_path / "pool.py").write_text(
        textwrap.dedent(
            """
            from mpi4py import MPI
            from mpi4py.futures import MPIPoolExecutor, get_comm_workers
            def hosts(_):
                return get_comm_workers().allgather(MPI.Get_processor_name())
            if __name__ == "__main__":
                with MPIPoolExecutor() as pool:  # It fills the cluster.
                    print(*sorted(next(pool.map(hosts, range(pool.num_workers)))))
            """
        )
    )
    result = two_nodes.run(mpirun, "--ray", "-n", 1, sys.executable, tmp_path / "pool.py")
    assert result.stdout in ("host1 host2 host2\n", "host1 host1 host2\n")
    assert_nothing_is_left(two_nodes)


def test_a_spawn_reserves_what_it_needs_and_gives_it_back(cluster, compiled):
    source = """
        from shell import eventually
        spawning = sys.argv[1]
        troupe.ray.run([spawning, "refused", spawning, "cpus_per_rank", "3"], 1)
        troupe.ray.run([spawning, "where", "9", "soft", "1:9"], 1)

        @ray.remote(num_cpus=1)
        class Parent:
            def spawn(self):
                from mpi4py import MPI
                children = MPI.COMM_WORLD.Spawn(spawning, ["where", "0"], 2)
                everyone = children.Merge()
                free = ray.available_resources().get("CPU", 0)
                everyone.Allreduce(MPI.IN_PLACE, memoryview(bytearray(4)).cast("i"))
                everyone.Free()
                children.Disconnect()
                return children == MPI.COMM_NULL and free < 2

        parents = [Parent.remote() for _ in range(2)]
        troupe.ray.form_world(parents)
        assert all(ray.get([parent.spawn.remote() for parent in parents]))
        assert eventually(lambda: ray.available_resources().get("CPU") == 2)
        """
    output = cluster.run(*driver(source), compiled("tests/system/spawning.c")).stdout
    assert "2 ranks need 6 CPUs, but the Ray cluster has 4 CPUs" in output
    assert re.search("all=[234] universe=4", output)
    assert_nothing_is_left(cluster)


def test_a_replacement_takes_the_place_of_a_lost_rank_on_a_full_cluster(cluster, mpirun, compiled):
    command = [mpirun, "--ray", "--with-ft", "ulfm", "--wait", 20, "-n", 4]
    output = cluster.run(*command, compiled("mpi-examples/survivor.c"), 0).stdout
    assert output.endswith("on 4 ranks: correct\n")
    assert_nothing_is_left(cluster)


def test_the_job_ends_everywhere_if_a_raylet_dies(build, mpirun, scenarios):
    with ray_cluster.two_nodes(build, cpus=1) as cluster:
        job = cluster.start(mpirun, "--ray", "-n", 2, scenarios, "hang")
        assert lines(job.stdout.readline() + job.stdout.readline()) == HELLO
        os.kill(cluster.rig.find("raylet", "host2"), signal.SIGKILL)
        assert "lost the Ray node host2" in job.communicate()[1]
        assert job.returncode == 1
        assert eventually(lambda: not job_processes(cluster)), job_processes(cluster)


@pytest.mark.slow
def test_a_survivor_replaces_the_rank_of_a_lost_node(build, mpirun):
    source = """
        import os, socket, sys
        from mpi4py import MPI

        other = MPI.Comm.Get_parent()
        if not other:
            MPI.COMM_WORLD.Barrier()
            print("ready", flush=True)
            try:
                MPI.COMM_WORLD.recv()
            except MPI.Exception:
                other = MPI.COMM_SELF.Spawn(sys.executable, sys.orig_argv[1:])
        print(other.allreduce(socket.gethostname()), os.environ["OMP_NUM_THREADS"], flush=True)
        """
    options = ["--ray", "--with-ft", "ulfm", "--cpus-per-rank", 2, "--wait", 90, "-n", 2]
    with ray_cluster.two_nodes(build, cpus=2, spare_hosts=1) as cluster:
        job = cluster.start(mpirun, *options, sys.executable, "-c", textwrap.dedent(source))
        assert job.stdout.readline() + job.stdout.readline() == "ready\n" * 2
        os.kill(cluster.rig.find("raylet", "host2"), signal.SIGKILL)
        with cluster.node_on(3, 2, 0):
            output, errors = job.communicate()
        assert (job.returncode, lines(output)) == (0, ["host1 2", "host3 2"]), errors
