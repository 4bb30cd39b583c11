"""Limits that programs meet on other MPIs, and features that need a process of their own."""

import pytest

from shell import HERE, run


@pytest.fixture(scope="module")
def results(prefix, mpirun):
    program = prefix.parent / "extremes"
    run(prefix / "bin/mpicc", "-O3", HERE / "extremes.c", "-o", program)
    return lambda ranks, name, env: run(mpirun, "-n", ranks, program, name, env=env).stdout


def numbers(output):
    return list(map(int, output.split()))


def test_a_communicator_costs_under_4_kib(results, transport):
    assert max(numbers(results(2, "many_communicators", transport))) < 4096


def test_making_and_freeing_does_not_grow_memory(results):
    assert max(numbers(results(2, "churn", {}))) < 1024


@pytest.mark.slow
def test_making_and_freeing_does_not_grow_memory_on_any_transport(results, transport):
    assert max(numbers(results(2, "churn", transport))) < 1024


@pytest.mark.parametrize("limit", [8, 64])
def test_a_flooded_receiver_holds_no_more_than_its_limit(results, transport, limit):
    settings = transport | {"TROUPE_UNEXPECTED_LIMIT": f"{limit}M"}
    (growth,) = numbers(results(3, "flood", settings))
    assert limit / 2 < growth < limit + 8


@pytest.mark.slow
def test_over_two_billion_elements(results, transport):
    assert numbers(results(2, "huge", transport)) == [0, 0]


def test_sums_agree_on_every_rank_and_if_asked_in_every_layout(results):
    def sums(node_size, reproducible):
        settings = {"TROUPE_NODE_SIZE": node_size, "TROUPE_REPRODUCIBLE": reproducible}
        return set(results(7, "rounding", settings).splitlines())

    assert len(sums(0, 1) | sums(1, 1) | sums(3, 1)) == 1
    usual = sums(3, 0)
    assert len(usual) <= 2
    assert usual == sums(3, 0) != sums(3, 1)


def test_the_progress_thread_works_while_the_program_does_not(results, transport):
    assert numbers(results(3, "overlap", transport | {"TROUPE_PROGRESS_THREAD": 1})) == [1] * 3


def test_sessions_need_no_init_and_can_be_reopened(results, transport):
    assert numbers(results(3, "sessions", transport)) == [3] * 6


def test_a_profiler_sees_only_the_programs_calls_even_in_finalize(results):
    assert numbers(results(2, "profile", {})) == [2, 2]


def test_finalize_ends_when_only_one_rank_has_had_a_session(results):
    assert sorted(numbers(results(2, "one_session", {}))) == [0, 1]
