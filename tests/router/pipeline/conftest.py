import pytest

from tests.harness.faults import QUICK, DeadlineStack
from tests.harness.trading import balances, status, swap


@pytest.fixture(scope="module")
def stack(devnet):
    """Warm, and quick to bump fees."""
    with DeadlineStack(devnet, chain=QUICK) as services:
        swap(services)
        yield services


@pytest.fixture
def no_nonce_is_left_stuck(stack, devnet):
    stack.reset()
    yield
    stack.reset()
    assert status(swap(stack, "1")) == "SUCCESS"
    assert devnet.rpc("txpool_status") == {"pending": "0x0", "queued": "0x0"}


@pytest.fixture
def spent(devnet):
    """USDC spent since the test began."""
    (before,) = balances(devnet, "USDC")
    return lambda: (before - balances(devnet, "USDC")[0]) // 10**6
