"""The pytest plugin of `make test-quick`: a test is skipped as soon as it tries to start a process.

Chains, services and commands take nearly all of the suite's time, so no list of tests has to be kept.
A file with `pytestmark = pytest.mark.quick` runs whole, processes and all.
"""

import sys

import pytest

_may_start_processes = True


def pytest_configure():
    sys.addaudithook(_skip_at_a_process)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    global _may_start_processes
    _may_start_processes = item.get_closest_marker("quick") is not None
    try:
        return (yield)
    finally:
        _may_start_processes = True


def _skip_at_a_process(event, _arguments):
    if event == "subprocess.Popen" and not _may_start_processes:
        pytest.skip("it starts a process")
