"""How a job of Python ranks ends, and when it must not."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from shell import run

# A thread that sleeps like a library's idle worker, and one that calls back after a while.
THREADS = """
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
static sem_t work;
static void* idle(void* unused) { sem_wait(&work); return unused; }
static void* late(void* call) { sleep(5); ((void (*)(void))call)(); return 0; }
void start_idle(void) { pthread_t t; sem_init(&work, 0, 0); pthread_create(&t, 0, idle, 0); }
void call_later(void* call) { pthread_t t; pthread_create(&t, 0, late, call); }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "libthreads.so"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", path, input=THREADS)
    return path


@pytest.fixture
def launch(build, library):
    def on_two_ranks(source, *, before=(), **options):
        settings = {
            "PYTHONPATH": build / "python",
            "MPI4PY_LIBMPI": build / "lib/troupe/mpich/libmpi.so.12",
        }
        prelude = f"import ctypes, os, sys, time\nthreads = ctypes.CDLL({str(library)!r})\n"
        mpirun = ["env", "-u", "PYTHONUNBUFFERED", build / "bin/mpirun", "-n", 2, *before]
        return run(*mpirun, sys.executable, "-c", prelude + source, env=settings, **options)

    return on_two_ranks


@pytest.mark.parametrize(
    ("ending", "status", "last_words"),
    [
        ("world.Abort(3)", 3, "unfinished"),
        ("world.Set_errhandler(MPI.ERRORS_ARE_FATAL); world.send(0, 7)", 6, "unfinished"),
        ("os.kill(os.getpid(), 9)", 137, ""),
    ],
)
def test_what_was_printed_outlasts_an_abort(launch, ending, status, last_words):
    source = f"""
print("early")
from mpi4py import MPI
world = MPI.COMM_WORLD
print("done on", world.rank)
world.Barrier()
if world.rank == 1:
    print("unfinished", end="")
    {ending}
time.sleep(60)
"""
    # As under another launcher, which leaves Python's buffering alone.
    said = launch(source, before=["env", "-u", "PYTHONUNBUFFERED"], status=status).stdout
    assert [said.count(each) for each in ("early", "done on 0", "done on 1")] == [2, 1, 1]
    assert last_words in said


def test_what_was_printed_before_mpi_began_outlasts_a_failure(launch, tmp_path):
    source = f"""
if os.environ["PMIX_RANK"] == "0":
    print("loading")
    os.mkdir({str(tmp_path / "printed")!r})
    time.sleep(60)
while not os.path.exists({str(tmp_path / "printed")!r}):
    time.sleep(0.01)
sys.exit(4)
"""
    assert launch(source, status=4).stdout == "loading\n"


def test_a_rank_that_fails_ends_the_job_whatever_threads_there_are(launch):
    def check(ending, status, imports):
        source = f"""
import threading
threading.Thread(target=time.sleep, args=[100], daemon=True).start()
{imports}
if MPI.COMM_WORLD.rank == 1:
    {ending}
MPI.COMM_WORLD.allreduce(1)
"""
        errors = launch(source, status=status).stderr
        assert "rank 1 on" in errors
        assert "deadlock" not in errors

    alone = "from mpi4py import MPI"
    child = "import multiprocessing; multiprocessing.Process(target=time.sleep, args=[99])"
    cases = [
        ("raise KeyError", 1, alone),
        ("sys.exit(3)", 3, alone),
        ("threading.Thread(target=threading.Event().wait).start(); raise KeyError", 1, alone),
        ("raise KeyError\nwhile not MPI.COMM_WORLD.iprobe(): time.sleep(0.01)", 1, alone),
        ("sys.exit(3)\nwhile not MPI.COMM_WORLD.iprobe(): time.sleep(0.01)", 3, alone),
        (f"{child}.start(); raise KeyError", 1, alone),
        ("raise KeyError", 1, alone + "; import troupe; troupe.world()"),
    ]
    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(lambda case: check(*case), cases))


@pytest.mark.parametrize("status", [0, 2])
def test_a_rank_that_exits_lets_the_others_finish(launch, status):
    source = f"""
from mpi4py import MPI
time.sleep(4 * MPI.COMM_WORLD.rank)
print("saved")
MPI.COMM_WORLD.rank or sys.exit({status})
"""
    assert launch(source, status=status).stdout == "saved\n" * 2


@pytest.mark.parametrize(
    "source",
    [
        "from mpi4py import MPI\nMPI.COMM_WORLD.rank and sys.exit()\nMPI.COMM_WORLD.Barrier()",
        "import troupe\ntroupe.world().recv(1 - troupe.world().rank)",
    ],
    ids=["mpi4py", "troupe"],
)
def test_an_idle_worker_thread_hides_no_deadlock(launch, source):
    assert "wait only for each other" in launch("threads.start_idle()\n" + source, status=1).stderr


def test_a_native_thread_may_release_a_script(launch):
    source = """
import troupe
comm = troupe.world()
send = ctypes.CFUNCTYPE(None)(lambda: comm.send(7, 1 - comm.rank))
threads.call_later(send)
print(comm.recv(1 - comm.rank))
comm.barrier()  # Python must not end before its own thread has called.
"""
    result = launch(source)
    assert (result.stdout, result.stderr) == ("7\n" * 2, "")


def test_a_signal_handler_may_wake_the_thread_that_sends(launch):
    source = """
import signal, threading
from mpi4py import MPI
world = MPI.COMM_WORLD
receiver = threading.Thread(target=lambda: print(world.recv(source=1 - world.rank)))
receiver.start()
if world.rank == 0:
    signal.signal(signal.SIGALRM, lambda *_: world.send(7, 1))
    signal.alarm(4)
receiver.join()
if world.rank == 1:
    world.send(7, 0)
"""
    result = launch(source)
    assert (result.stdout, result.stderr) == ("7\n" * 2, "")
