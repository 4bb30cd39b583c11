"""In CI a skip is a failure, so that a missing tool or right cannot switch tests off unseen."""

import os

import pytest

# These tests run in another configuration of the same suite, or suit only another machine.
EXPECTED_SKIPS = ("needs two ranks", "this machine has a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


def fail_if_skipped(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in EXPECTED_SKIPS:
            report.outcome, report.longrepr = "failed", f"CI may not skip this test: {reason}"
    return report
