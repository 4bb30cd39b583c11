"""The network between two test hosts goes down for a while."""

import pytest

# The commands that begin and end an outage. Process 1 of the rig holds the switch.
SWITCH = "nsenter -t 1 -n ip link set port2"
OUTAGES = {
    "dropped": (f"{SWITCH} nomaster", f"{SWITCH} master switch"),
    "their link down": (f"{SWITCH} down", f"{SWITCH} up"),
    "our link down": ("ip link set eth0 down", "ip link set eth0 up"),
}


@pytest.fixture
def across_outage(hosts, mpirun, compiled):
    def run(activity, outage, seconds, settings):
        """With no `seconds` the outage does not end."""
        begin, end = OUTAGES[outage]
        command = [mpirun, "-H", "host1,host2", compiled("tests/system/outage.c"), activity]
        with hosts.start(*command, env=settings) as job:
            assert job.stdout.readline() == "ready\n"
            # One shell does both, so that a busy machine does not make the outage longer.
            script = f"{begin}; echo" + (f"; sleep {seconds}; {end}" if seconds else "")
            with hosts.start("sh", "-c", script) as network:
                network.stdout.readline()
                output, errors = job.communicate("\n")
        return job.returncode, output, errors

    return run


@pytest.mark.parametrize(
    ("activity", "outage"),
    [
        pytest.param(
            activity,
            outage,
            marks=[] if (activity, outage) == ("first", "dropped") else pytest.mark.slow,
        )
        for activity in ("first", "idle", "transfer")
        for outage in OUTAGES
    ],
)
def test_an_outage_within_the_limit_is_survived(across_outage, between_nodes, activity, outage):
    result = across_outage(activity, outage, 4, between_nodes | {"TROUPE_SILENCE_LIMIT": 5})
    assert result == (0, "0 wrong\n" * 2, "")


@pytest.mark.slow
@pytest.mark.parametrize("activity", ["first", "idle", "transfer"])
def test_so_is_one_longer_than_ucxs_own_time_outs(across_outage, between_nodes, activity):
    assert across_outage(activity, "dropped", 24, between_nodes) == (0, "0 wrong\n" * 2, "")


@pytest.mark.parametrize("activity", ["idle", pytest.param("first", marks=pytest.mark.slow)])
def test_a_longer_outage_names_the_setting(across_outage, activity):
    status, _, errors = across_outage(activity, "dropped", None, {"TROUPE_SILENCE_LIMIT": 1})
    assert status != 0
    assert "TROUPE_SILENCE_LIMIT" in errors
