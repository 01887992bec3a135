import re

import pytest

from tests.harness.stack import run_cli

pytestmark = pytest.mark.quick


def test_the_demo_quotes_swaps_and_is_refused(tmp_path):
    # Variables meant for a real set-up must not reach the demo's services.
    real = {"SWAPGATE_HOME": str(tmp_path / "real"), "SWAPGATE_SIGNER__POLICY_FILE": "absent.toml"}
    done = run_cli("demo", env=real, timeout=280)
    assert done.returncode == 0, done.stderr
    quoted = re.search(r"(?m)^Receive +(0\.166\d+) WETH", done.stdout)[1]
    assert re.search(rf"(?m)^Received +{quoted} WETH", done.stdout)
    assert f"shows the wallet {quoted} WETH richer" in done.stdout
    assert re.search(r"(?m)^Transaction +0x[0-9a-f]{64}$", done.stdout)
    assert re.search(r"(?m)^Refused +SAFETY_SPENDING_LIMIT_EXCEEDED: .*\nTransactions sent +0$", done.stdout)
    assert list(tmp_path.iterdir()) == []


def test_without_npm_it_says_what_to_install(tmp_path):
    done = run_cli("demo", env={"PATH": str(tmp_path), "SWAPGATE_CACHE": str(tmp_path / "cache")})
    assert done.returncode == 1
    assert re.fullmatch(r"error: .*needs `npm`.*Install Node\.js.*\n", done.stderr)
