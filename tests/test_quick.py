"""Which tests `make test-quick` runs."""

import subprocess
import sys

from tests.harness.manual import ROOT

TESTS = """
import subprocess, sys
def test_alone(): pass
def test_with_a_process(): subprocess.run([sys.executable, "-c", ""])
"""


def test_a_test_that_starts_a_process_runs_only_in_a_marked_file(tmp_path):
    (tmp_path / "test_plain.py").write_text(TESTS)
    (tmp_path / "test_marked.py").write_text(f"import pytest; pytestmark = pytest.mark.quick{TESTS}")
    command = [sys.executable, "-m", "pytest", "-p", "tests.harness.quick", "-rs", tmp_path]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "3 passed, 1 skipped" in output and "it starts a process" in output
