import pytest

from rigs import RIGS, require_root
from shell import run

FLAVORS = pytest.mark.parametrize("flavor", ["create", "allocate"])
MPI_ERR_OTHER = 16


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("tests/system/windows_and_files.c")


@FLAVORS
def test_a_busy_target_does_not_stall_the_origin(mpirun, program, flavor, transport):
    run(mpirun, "-n", 2, program, "busy_target", flavor, env=transport, timeout=20)


@FLAVORS
def test_crossed_locks_are_a_deadlock(mpirun, program, flavor):
    errors = run(mpirun, "-n", 2, program, "locks_cross", flavor, status=MPI_ERR_OTHER).stderr
    assert "deadlock: these ranks wait only for each other" in errors
    assert "in MPI_Win_lock at " in errors
    assert "waiting for other members of a window" in errors


@FLAVORS
def test_a_lock_whose_holder_dies_fails(mpirun, program, flavor):
    assert (
        run(mpirun, "--with-ft", "ulfm", "-n", 2, program, "holder_dies", flavor).stdout
        == "survived\n"
    )


def test_a_million_records_need_no_memory_of_their_own(mpirun, program):
    run(mpirun, "-n", 2, program, "many_records")


@pytest.mark.parametrize("scenario", ["independent_records", "collective_records"])
@pytest.mark.parametrize("settings", [{}, {"SIEVE": 1}], ids=["mapped", "sieved"])
def test_short_pieces_share_system_calls_and_spare_the_gaps(
    mpirun, program, tmp_path, scenario, settings
):
    run(mpirun, "-n", 3, program, scenario, tmp_path / "data", env=settings)


def test_a_strided_write_that_has_no_room_returns_an_error(mpirun, program, tmp_path):
    run(mpirun, "-n", 1, program, "strided_write_past_a_limit", tmp_path / "data")


def test_a_short_write_fails_on_every_rank(mpirun, program, tmp_path):
    lines = run(mpirun, "-n", 2, program, "short_write", tmp_path / "data").stdout.splitlines()
    assert len(lines) == 2
    for line in lines:
        assert f'2000 bytes at byte {1 << 30} of "{tmp_path}/data": File too large' in line
        assert line.endswith("(MPI_ERR_IO)")


def test_threads_sync_a_file_and_keep_their_accesses_atomic(mpirun, program, tmp_path):
    run(mpirun, "-n", 1, program, "threads_share_a_file", tmp_path / "data", env={"THREADS": 1})


# The first lines tell the kernel's server what exportfs and mountd would. Each mount has a cache of
# its own, as each host has.
TWO_NFS_CLIENTS = r"""set -e
mkdir -p /run/served /run/mounts/0 /run/mounts/1
mount -t tmpfs tmpfs /run/served; mount -t nfsd nfsd /proc/fs/nfsd
cd /proc/net/rpc; never=2147483647
echo "nfsd 127.0.0.1 $never all" >auth.unix.ip/channel
echo "all /run/served $never $((0x2412)) 65534 65534 0" >nfsd.export/channel
echo "all 1 \x00000000 $never /run/served" >nfsd.fh/channel
cd /proc/fs/nfsd
echo "-3 +4" >versions; echo 10 >nfsv4gracetime; echo "tcp 2049" >portlist; echo 2 >threads
for place in /run/mounts/*; do
  mount -i -t nfs4 -o addr=127.0.0.1,clientaddr=127.0.0.1,nosharecache 127.0.0.1:/ $place
done
cd /; exec "$@"
"""


@pytest.mark.slow
def test_hosts_that_share_a_page_on_nfs_see_and_keep_each_others_writes(mpirun, program, tmp_path):
    require_root()
    jobs = """set -e
    "$0" -n 2 "$1" hosts_share_a_page /run/mounts
    "$0" -n 3 "$1" records_from_two_hosts /run/mounts
    SIEVE=1 "$0" -n 3 "$1" records_from_two_hosts /run/mounts"""
    job = ["bash", "-c", jobs, mpirun, program]
    command = [RIGS / "soft-roce", "--", "bash", "-c", TWO_NFS_CLIENTS, "-", *job]
    run(*command, cwd=tmp_path, timeout=600)
