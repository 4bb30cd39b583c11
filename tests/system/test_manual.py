"""The snippets of the README and the guides run, and their links lead somewhere."""

import os
import re
import sys

import pytest

import ray_cluster
from manual import python_of, save_programs, snippets_of, transcripts_of
from shell import OVER_TCP, ROOT, run

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
TUTORIAL = "docs/tutorial.md"


def with_torch(page):
    return pytest.param(page, marks=pytest.mark.slow)  # Each process takes seconds to import it.


@pytest.fixture(scope="module")
def cluster(build):
    with ray_cluster.one_node(build) as made:
        yield made


@pytest.mark.parametrize("page", ["getting-started", "fortran", "fault-tolerance"])
def test_commands(prefix, tmp_path, page):
    if page == "fortran" and not (prefix / "bin/mpifort").exists():
        pytest.skip("Troupe was built without gfortran")
    (tmp_path / "mpi-examples").symlink_to(ROOT / "mpi-examples")
    script = "".join(snippets_of(f"docs/{page}.md", "sh"))
    settings = OVER_TCP | {"TROUPE_NODE_SIZE": 0, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    output = run("bash", "-ec", script, cwd=tmp_path, env=settings).stdout
    assert output.count(": correct\n") == script.count("mpirun")


def test_commands_for_several_hosts(prefix, hosts, example, tmp_path):
    for name in ("heat", "ocean", "atmosphere"):
        (tmp_path / name).symlink_to(example)
    (tmp_path / "hosts").write_text("host1\nhost2\n")
    (script,) = (text for text in snippets_of("docs/clusters.md", "sh") if "--hostfile" in text)
    script = re.sub(r"\b[ab](?=[,:])", lambda name: {"a": "host1", "b": "host2"}[name[0]], script)
    result = hosts.run("bash", "-ec", f'PATH="{prefix}/bin:$PATH"\n{script}', cwd=tmp_path)
    assert result.stdout.count(": correct\n") == 3


@pytest.mark.slow
def test_commands_for_contributors(build):
    script, _ = snippets_of("CONTRIBUTING.md", "sh")
    script = script.replace("build-test", str(build))
    output = run("bash", "-ec", script, cwd=ROOT, timeout=300).stdout
    assert len(re.findall(r"PASSED  \] [1-9]", output)) >= 2


@pytest.mark.parametrize(
    "page", ["arrays", with_torch("torch"), pytest.param("jax", marks=pytest.mark.slow)]
)
def test_scripts_for_mpirun(build, tmp_path, page):
    settings = ray_cluster.quiet_settings(tmp_path) | {"PYTHONPATH": build / "python"}
    command = [build / "bin/mpirun", "-n", 2, sys.executable, "-c", python_of(f"docs/{page}.md")]
    run(*ray_cluster.only_loopback(), *command, env=settings, timeout=120)


@pytest.mark.parametrize(
    "page", ["README", "docs/pipes", "docs/weights", with_torch("docs/ray-apis")]
)
def test_drivers(cluster, page):
    cluster.python(python_of(f"{page}.md"), timeout=180)


def test_a_program_on_ray(cluster, build, example):
    options = {"cwd": example.parent, "env": {"PATH": f"{build}/bin:{os.environ['PATH']}"}}
    for language, runner in (("sh", "bash"), ("python", sys.executable)):
        (snippet,) = snippets_of("docs/ray-jobs.md", language)
        assert ": correct\n" in cluster.run(runner, "-c", snippet, timeout=120, **options).stdout


@pytest.mark.parametrize(
    ("script", "shown"),
    [pytest.param(*each, id=each[0].splitlines()[-1]) for each in transcripts_of(TUTORIAL)],
)
def test_the_tutorial_shows_what_its_programs_print(request, build, tmp_path, script, shown):
    save_programs(TUTORIAL, tmp_path)
    path = f"{build}/bin:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    runner = run if "mpirun" in script else request.getfixturevalue("cluster").run
    settings = {"PATH": path, "PYTHONPATH": build / "python"}
    result = runner("bash", "-ec", script, cwd=tmp_path, env=settings, timeout=120)
    if "..." in shown:  # It stands for lines that differ from run to run.
        assert set(shown) - {"..."} <= set((result.stdout + result.stderr).splitlines())
    else:
        # Ranks print in any order, and Ray prints warnings of its own in colour.
        printed = [line for line in result.stdout.splitlines() if "\x1b" not in line]
        assert sorted(printed) == sorted(shown)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
    if page.name != "README.md":
        assert f"({page.relative_to(ROOT)})" in (ROOT / "README.md").read_text()
