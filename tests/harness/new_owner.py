"""An owned home that is funded and running, with stubs that raise gRPC's own errors."""

from contextlib import contextmanager
from types import SimpleNamespace

from swapgate.runtime.channels import open_blocking_channel
from swapgate.runtime.config import load_settings
from swapgate.v1.discovery_pb2_grpc import DiscoveryServiceStub
from swapgate.v1.router_pb2_grpc import RouterServiceStub
from swapgate_devnet.devnet import CLOSED_PORT
from tests.harness.owned_home import owned_home

_NO_PUBLIC_HOSTS = dict.fromkeys(
    ("SWAPGATE_ROUTER__ACROSS_API_URL", "SWAPGATE_CHAINS__ETHEREUM__TRADING_API_URL"), CLOSED_PORT
)


@contextmanager
def new_owner(ethereum):
    """Yields `home`, `wallet`, `chain`, `cli`, and the stubs `router` and `discovery`."""
    with owned_home(ethereum) as owned:
        owned.fund(ETH=1, USDC=50_000)
        settings = load_settings(owned.home, {})
        with (
            owned.up(_NO_PUBLIC_HOSTS),
            open_blocking_channel(settings.address(settings.router.listen)) as router,
            open_blocking_channel(settings.address(settings.discovery.listen)) as discovery,
        ):
            stubs = {"router": RouterServiceStub(router), "discovery": DiscoveryServiceStub(discovery)}
            yield SimpleNamespace(
                home=owned.home, wallet=owned.wallet, chain=ethereum, cli=owned.agent, **stubs
            )
