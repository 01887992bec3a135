"""What differs between the paths to another chain, up to the moment when the deposit is mined."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from swapgate.core.addresses import Address
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Receipt
from swapgate.protocols.abi import Call
from swapgate_router.model.plan import Plan, PlannedCall
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.cross_chain.records import Crossing, Intent, IntentOperation
from swapgate_router.venues.cross_chain.request import IntentRequest


class Bridge(ABC):
    """One path to another chain: it quotes an intent, plans its deposit, and reads that from the receipt.

    `deposit_gas` is rough, and serves to compare offers.
    """

    deposit_gas: int

    @abstractmethod
    async def intent(self, request: IntentRequest) -> Intent:
        """Its offer. The error says what is missing for one."""

    @abstractmethod
    async def stage(self, intent: Intent, wallet: Address, approval: OperatorApproval | None) -> Plan | None:
        """The plan of the present move, or None for a swap that is left to our own route."""

    @abstractmethod
    async def rehearse(self, intent: Intent, wallet: Address) -> tuple[Sequence[PlannedCall], int]:
        """The calls that a deposit is expected to take once its turn comes, and what it pays out."""

    @abstractmethod
    def resized(self, deposit: Call, amount: int) -> Sequence[PlannedCall]:
        """The calls of the same deposit with another input. They are simulated, and never signed."""

    @abstractmethod
    async def require_payable(self, intent: Intent, deposit: Call) -> None:
        """Raise if the recipient's code would make every fill fail."""

    @abstractmethod
    def crossing(self, operation: IntentOperation, node: EvmNode, receipt: Receipt) -> Crossing | None:
        """The planned deposit as the receipt shows it, if it does."""

    async def keep_posted(self, intent: Intent) -> None:  # noqa: B027
        """Tell the path's service of the last transaction, if it wants to know."""
