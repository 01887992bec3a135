"""The router's connections to each chain, and its lanes on them."""

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.settings import Settings
from swapgate.nodes.evm import EvmNode
from swapgate_router.evm.lane import EvmLane
from swapgate_router.evm.simulation import Simulator
from swapgate_router.model.operation import Operation


class EvmNetworks:
    """The nodes, simulators and lanes of all configured EVM chains."""

    def __init__(self, settings: Settings) -> None:
        self.chain = settings.chain
        chains = settings.chains.values()
        self._nodes = {chain.name: EvmNode(chain) for chain in chains}
        self._private = {c.name: EvmNode(c, [c.private_rpc_url]) for c in chains if c.private_rpc_url}
        self._simulators = {name: Simulator(node) for name, node in self._nodes.items()}
        self._lanes: dict[tuple[str, Address], EvmLane] = {}

    async def close(self) -> None:
        for node in (*self._nodes.values(), *self._private.values()):
            await node.close()

    def node(self, chain: Chain) -> EvmNode:
        return self._nodes[chain.name]

    def named(self, chain_name: str) -> EvmNode:
        return self.node(self.chain(chain_name))

    def simulator(self, chain: Chain) -> Simulator:
        return self._simulators[chain.name]

    def lane(self, chain_name: str, wallet: Address) -> EvmLane:
        """For one of the signer's wallets."""
        name = self.chain(chain_name).name
        if (name, wallet) not in self._lanes:
            self._lanes[name, wallet] = EvmLane(self._nodes[name], wallet, self._private.get(name))
        return self._lanes[name, wallet]

    def unsettled_operations(self, owner: Address) -> list[Operation]:
        """On all chains, since an operation is in one lane and may have steps on another's chain."""
        lanes = (lane for lane in self._lanes.values() if lane.wallet == owner)
        return [operation for lane in lanes for operation in lane.unsettled_operations()]

    def lane_to_read(self, chain: Chain, owner: Address) -> EvmLane:
        """For any address. A stranger's lane is not kept."""
        return self._lanes.get((chain.name, owner)) or EvmLane(self.node(chain), owner)
