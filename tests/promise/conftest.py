import pytest

from swapgate_devnet import start_devnet
from tests.harness.owned_home import owned_home


@pytest.fixture(scope="module")
def ethereum():
    """It mines each transaction at once."""
    with start_devnet(chain_id=1) as chain:
        yield chain


@pytest.fixture
def owned(ethereum):
    ethereum.mine()
    with owned_home(ethereum) as home:
        home.fund(ETH=1, USDC=80_000)
        yield home
