"""A pytest plugin: with the variable CI set, a skip fails the run unless a GPU or the real data is missing."""

import os

import pytest

NO_GPU = "needs CUDA"
NO_REAL_DATA = "real photographs and reference outputs are absent; see DOAN_TEST_DATA in docs/development.md"


def fail_unexpected_skip(report):
    if report.skipped and os.environ.get("CI") and not str(report.longrepr[2]).endswith((NO_GPU, NO_REAL_DATA)):
        report.outcome = "failed"
        report.longrepr = f"CI allows no such skip: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))
