"""Settings, and the tools that explain them."""

import re

from shell import ROOT, run


def test_explain_says_each_choice_once(mpirun, scenarios):
    settings = {"TROUPE_EXPLAIN": 1, "TROUPE_NODE_SIZE": 2}
    errors = run(mpirun, "-n", 4, scenarios, "repeat", env=settings).stderr
    lines = errors.splitlines()
    assert len(lines) == len(set(lines))
    assert all("because" in line for line in lines)
    assert errors.count("route: shared memory") == 1
    assert errors.count("route: TCP over lo") == 1
    assert (
        errors.count("allreduce on 4 ranks over shared memory and the network: hierarchical") == 1
    )


def test_a_bad_value_is_reported_once(prefix, mpirun, scenarios):
    for command in [mpirun, "-n", 3, scenarios], [scenarios], [prefix / "bin/troupe-info"]:
        status = 13 if command == [scenarios] else 1
        errors = run(*command, env={"TROUPE_NODE_SIZE": "two"}, status=status).stderr
        assert errors.count('TROUPE_NODE_SIZE is "two", but must be a whole number') == 1


def test_an_unknown_name_gets_one_warning(mpirun, scenarios):
    errors = run(mpirun, "-n", 3, scenarios, "hello", env={"TROUPE_EXPLANE": 1}).stderr
    assert re.fullmatch(r".*TROUPE_EXPLANE .* did you mean TROUPE_EXPLAIN\?\n", errors)


def test_info_shows_the_machine_and_every_documented_setting(prefix):
    info = run(prefix / "bin/troupe-info", env={"UCX_NET_DEVICES": "lo"}).stdout
    for fact in (
        "PMIx",
        "hwloc",
        r"\d+ x Core",
        "shared memory +available",
        "TCP +available, at lo 127.0.0.1",
        "UCX +available.*tcp/lo",
    ):
        assert re.search(fact, info)
    shown = re.findall(r"(TROUPE_\w+) \(default (\S+)\)\n +(.*)", info)
    manual = (ROOT / "docs/settings.md").read_text()
    assert shown == re.findall(r"^\| `(TROUPE_\w+)` \| `(\S+)` \| (.*) \|$", manual, re.M)


def test_every_setting_that_a_script_reads_is_known(prefix):
    scripts = [prefix / "bin/mpicc", *ROOT.glob("python/troupe/**/*.py")]
    read = {name for each in scripts for name in re.findall(r"\bTROUPE_\w+", each.read_text())}
    assert "TROUPE_CC" in read
    assert read <= set(re.findall(r"TROUPE_\w+", run(prefix / "bin/troupe-info").stdout))


def test_info_says_why_a_transport_is_missing(prefix):
    info = run(prefix / "bin/troupe-info", env={"UCX_TLS": "none_such"}).stdout
    assert re.search("UCX +not available: .*UCX_TLS", info)
    assert re.search("TCP +ruled out by UCX_TLS", info)
