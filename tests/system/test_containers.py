"""The ranks of one host are in separate namespaces, as with a container each."""

import pytest

OTHER_NAMESPACES = "unshare --pid --fork --mount-proc --ipc --uts"
OWN_FOLDERS = """sh -ec 'mount -t tmpfs tmpfs /dev/shm; TMPDIR=/dev/shm exec "$@"' -"""
# Makes the network namespaces net0 and net1, and joins them to the host's own, and so to host2.
BRIDGE = """
ip link add br0 up type bridge; ip link set eth0 master br0
ip address flush eth0; ip address add 10.77.0.1/24 dev br0
for n in 0 1; do
  ip netns add net$n; ip link add inner$n up master br0 type veth peer name box$n netns net$n
  ip -n net$n address add 10.77.0.10$n/24 dev box$n
  ip -n net$n link set box$n up; ip -n net$n link set lo up
done
for n in 0 1; do until ip -n net$n -br link show box$n | grep -q ' UP '; do sleep 0.02; done; done
until ip -br link show br0 | grep -q ' UP '; do sleep 0.02; done
"""
# Ranks 0 and 1 are in one container's network, and rank 2 in another's.
NETWORKED = "$(test $PMI_RANK -gt 2 || echo nsenter --net=/run/netns/net$((PMI_RANK / 2)))"


@pytest.fixture
def launch(hosts, mpich, compiled):
    def run(wrapper, placement=("-n", 3), **options):
        ssh = ["-launcher", "ssh", "-launcher-exec", "/run/hosts/bin/on-host"]
        program = ["sh", "-c", f'exec {wrapper} "$@"', "-", compiled("tests/system/containers.c")]
        return hosts.run(mpich / "bin/mpiexec.hydra", *ssh, *placement, *program, **options)

    return run


def node_sizes(result):
    lines = result.stdout.splitlines()
    return sorted(int(line.removeprefix("0 wrong on a node of ")) for line in lines)


@pytest.mark.parametrize(
    "wrapper",
    [
        f"{OTHER_NAMESPACES} --net",
        "$(test $PMI_RANK = 1 && echo unshare --net)",
        f"{OTHER_NAMESPACES} {OWN_FOLDERS}",
    ],
    ids=["no network", "one rank apart", "only the network is shared"],
)
def test_ranks_that_share_a_folder_or_a_network_namespace_are_one_node(hosts, launch, wrapper):
    assert node_sizes(launch(wrapper)) == [3, 3, 3]
    assert hosts.run("ls", "/dev/shm").stdout == ""


def test_a_receiver_in_another_container_is_woken_for_a_cancelled_send(
    hosts, mpich, compiled, tmp_path
):
    program = [compiled("tests/system/engine.c"), "cancels", tmp_path / "returned"]
    hosts.run(mpich / "bin/mpiexec.hydra", "-n", 2, "unshare", "--net", *program)
    assert hosts.run("ls", "/dev/shm").stdout == ""


def test_containers_that_share_a_folder_need_no_ucx(hosts, launch):
    hosts.run("sh", "-ec", BRIDGE)
    unusable = {"UCX_TLS": "absent", "UCX_LOG_LEVEL": "fatal"}
    assert node_sizes(launch(NETWORKED, env=unusable)) == [3, 3, 3]


def test_ranks_that_share_neither_use_the_network(hosts, launch, between_nodes):
    hosts.run("sh", "-ec", BRIDGE)
    assert node_sizes(
        launch(f"{NETWORKED} {OTHER_NAMESPACES} {OWN_FOLDERS}", env=between_nodes)
    ) == [1, 2, 2]


def test_other_hosts_need_not_know_of_the_containers(hosts, launch):
    hosts.run("sh", "-ec", BRIDGE)
    placement = ["-hosts", "host1:3,host2:2", "-n", 5]
    result = launch(f"{NETWORKED} {OTHER_NAMESPACES} {OWN_FOLDERS}", placement)
    assert node_sizes(result) == [1, 2, 2, 2, 2]


def test_ranks_with_no_way_between_them_say_so(hosts, mpich, compiled):
    wrapper = ["sh", "-c", f'exec unshare --net --mount {OWN_FOLDERS} "$@"', "-"]
    command = [
        mpich / "bin/mpiexec.hydra",
        "-n",
        2,
        *wrapper,
        compiled("tests/system/containers.c"),
    ]
    with hosts.start(*command) as job:
        assert "are in separate network namespaces" in job.communicate()[1]
    assert job.returncode != 0
