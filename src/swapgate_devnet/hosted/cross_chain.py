"""Two devnets, joined by the stand-ins for Across, Open Intents and the Trading API's bridges and plans."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from swapgate_devnet.accounts import MAKER
from swapgate_devnet.contracts import CHAIN_NAMES, ORIGIN_SETTLER, SET_DESTINATION, SPOKE_POOL
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted.across_api import AcrossApiStandIn
from swapgate_devnet.hosted.bridges import Bridges
from swapgate_devnet.hosted.hosted import Hosted, start_hosted
from swapgate_devnet.hosted.open_intents.keeper import Keeper
from swapgate_devnet.hosted.open_intents.server import OrderServerStandIn
from swapgate_devnet.hosted.open_intents.solver import Solver
from swapgate_devnet.hosted.open_intents.watch import OrderWatch
from swapgate_devnet.hosted.plans import ChainedPlans
from swapgate_devnet.hosted.relayer import Relayer


class CrossChain:
    """Two devnets with the stand-ins that join them.

    Each chain has its own URL for the Trading API. Both take one key, and serve the same plans.
    """

    def __init__(self, hosted: Hosted, hosted_b: Hosted) -> None:
        self.hosted, self.hosted_b, self.api = hosted, hosted_b, hosted.api
        self.devnet, self.devnet_b = self.chains = (hosted.quotes.devnet, hosted_b.quotes.devnet)
        self.fees = AcrossApiStandIn(self.chains)
        self.filler = Relayer(self.chains)
        self.bridges = Bridges((hosted.quotes, hosted_b.quotes), self.fees)
        self.plans = hosted.api.plans = hosted_b.api.plans = ChainedPlans(self.bridges, self.filler)
        hosted_b.api.key = hosted.api.key
        self.escrows = OrderWatch(self.chains)
        self.order_server = OrderServerStandIn(self.escrows)
        self.solver, self.keeper = Solver(self.escrows), Keeper(self.escrows)

    @property
    def fees_url(self) -> str:
        return self.fees.url + self.fees.prefix

    def chain_tables(self) -> dict[str, dict[str, Any]]:
        """The `[chains]` of swapgate.toml."""
        return {
            name: hosted.quotes.devnet.settings_table() | hosted.settings_table()
            for name, hosted in zip(CHAIN_NAMES.values(), (self.hosted, self.hosted_b), strict=True)
        }

    def router_table(self) -> dict[str, Any]:
        """The bridges' keys of `[router]`."""
        return {
            "across_api_url": self.fees_url,
            "across_api_key": self.fees.key,
            "across_integrator_id": self.fees.integrator_id,
            "open_intents_url": self.order_server.url,
        }

    def pass_time(self, seconds: int) -> None:
        """Move both chains ahead of the wall clock."""
        for chain in self.chains:
            chain.rpc("evm_increaseTime", seconds)
            chain.mine()

    def recover(self) -> None:
        """End every fault of every service."""
        for service in (self.hosted, self.hosted_b, self.fees, self.order_server):
            service.recover()


@contextmanager
def start_cross_chain(devnet: Devnet, devnet_b: Devnet) -> Iterator[CrossChain]:
    """Start every stand-in of both chains on free loopback ports, with the fillers at work."""
    for origin, destination in ((devnet, devnet_b), (devnet_b, devnet)):
        if destination.chain_id not in CHAIN_NAMES:
            origin.send(MAKER, SET_DESTINATION.call(ORIGIN_SETTLER, destination.chain_id, SPOKE_POOL))
    with start_hosted(devnet) as hosted, start_hosted(devnet_b) as hosted_b:
        cross, ended = CrossChain(hosted, hosted_b), threading.Event()
        filling = threading.Thread(target=cross.filler.run, args=(ended,), daemon=True)
        attendants = (cross.solver.attend, cross.keeper.attend)
        solving = threading.Thread(target=cross.escrows.run, args=(ended, *attendants), daemon=True)
        with cross.fees.serving(), cross.order_server.serving():
            filling.start()
            solving.start()
            try:
                yield cross
            finally:
                ended.set()
                cross.fees.recover()
                cross.order_server.recover()
                filling.join()
                solving.join()
