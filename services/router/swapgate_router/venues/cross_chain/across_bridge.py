"""The paths that end in Across's SpokePool: a plain deposit, and an ERC-7683 order."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Receipt
from swapgate.protocols import across, erc7683
from swapgate.protocols.abi import Call
from swapgate.protocols.across import Deposit
from swapgate_router.evm.history import FoundLog
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.wallet_code import is_delegated, require_takes_coins
from swapgate_router.model.plan import DEFAULT_SECONDS, Plan, PlannedCall
from swapgate_router.routing.quoter import Quoter
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.cross_chain import stages
from swapgate_router.venues.cross_chain.across_api import AcrossClient, BridgeQuote, BridgeRoute, at_par
from swapgate_router.venues.cross_chain.bridge import Bridge
from swapgate_router.venues.cross_chain.outcome import bridge_deposit, own_relay
from swapgate_router.venues.cross_chain.records import (
    BridgeDeposit,
    ChainAmount,
    Intent,
    IntentOperation,
    IntentPath,
    Move,
)
from swapgate_router.venues.cross_chain.request import IntentRequest, as_delivered, first_swap, new_intent
from swapgate_router.venues.cross_chain.stages import require_floor, spoke_pool, wrapped

_MOST_NAMED = 12


@dataclass
class SpokePoolBridge(Bridge):
    """What the paths that end in a SpokePool share."""

    networks: EvmNetworks
    quoter: Quoter

    deposit_gas = stages.DEPOSIT_GAS

    async def rehearse(self, intent: Intent, wallet: Address) -> tuple[Sequence[PlannedCall], int]:
        deposit, held = await self._quoted_deposit(intent, wallet), intent.held
        pool = spoke_pool(self.networks.chain(held.chain))
        call = across.deposit_call(pool, deposit, native=held.token.is_native)
        return stages.deposit_calls(call, deposit, self.deposit_gas), deposit.output_amount

    def resized(self, deposit: Call, amount: int) -> Sequence[PlannedCall]:
        terms = replace(across.decode_deposit(deposit.data), input_amount=amount)
        return stages.deposit_calls(across.deposit_call(deposit.to, terms, native=bool(deposit.value)), terms)

    async def require_payable(self, intent: Intent, deposit: Call) -> None:
        """The far SpokePool pays a delegated wallet in the native coin."""
        terms = across.decode_deposit(deposit.data)
        node = self.networks.named(str(terms.destination_chain_id))
        unwraps = terms.output_token == node.chain.wrapped_native.address
        if unwraps and await is_delegated(node, terms.recipient):
            await require_takes_coins(node, terms.recipient)

    def crossing(self, operation: IntentOperation, node: EvmNode, receipt: Receipt) -> BridgeDeposit | None:
        asked = stages.planned_deposit(operation.plan)
        if relay := next(filter(None, (own_relay(node, log, asked) for log in receipt.logs)), None):
            found = FoundLog(relay, receipt.tx_hash, receipt.block_number, receipt.block_hash)
            return bridge_deposit(operation.intent, node.chain, found)
        return None

    @abstractmethod
    async def _bridge_quote(self, intent: Intent, route: BridgeRoute, payee: Address) -> BridgeQuote:
        """For what the intent holds."""

    async def _quoted_deposit(
        self, intent: Intent, wallet: Address, approval: OperatorApproval | None = None
    ) -> Deposit:
        move, held, payee = intent.move, intent.held, intent.payee(wallet)
        source, destination = self.networks.chain(held.chain), self.networks.chain(move.bought.chain)
        sold, bought = wrapped(source, held.token), wrapped(destination, move.bought.token)
        quote = await self._bridge_quote(intent, BridgeRoute(source, destination, sold, bought), payee)
        require_floor(intent, quote.output)
        return Deposit(
            wallet,
            payee,
            sold.address,
            bought.address,
            held.amount,
            stages.as_approved(quote.output, at_par(held.amount, sold, bought), approval),
            destination.chain_id,
            across.NO_RELAYER,
            quote.timestamp,
            stages.fill_deadline(intent),
        )


@dataclass
class AcrossBridge(SpokePoolBridge):
    """A plain deposit, at the fee that Across's endpoint quotes."""

    client: AcrossClient

    path = IntentPath.ACROSS

    async def intent(self, request: IntentRequest) -> Intent:
        route, destination = await self._route(request), request.destination
        is_payable = self._as_deposited(request).address == route.sold.address
        moves = [] if is_payable else [await first_swap(self.quoter, request, route.sold)]
        held = moves[0].bought if moves else request.paid
        quote = await self.client.bridge_quote(route, held.amount, request.recipient)
        arriving = await as_delivered(self.networks.node(destination), route.bought, request.recipient)
        moves.append(Move(held, ChainAmount(destination.name, arriving, quote.output)))
        return new_intent(request, self.path, moves)

    async def stage(self, intent: Intent, wallet: Address, approval: OperatorApproval | None) -> Plan | None:
        if not intent.move.is_bridge:
            return None
        return await self._depositing(intent, await self._quoted_deposit(intent, wallet, approval))

    async def _depositing(self, intent: Intent, deposit: Deposit) -> Plan:
        node, native = self.networks.named(intent.held.chain), intent.held.token.is_native
        pool = spoke_pool(node.chain)
        call = across.deposit_call(pool, deposit, native=native, integrator_id=self.client.integrator_id)
        return await stages.deposit_stage(node, intent, call, deposit)

    def _as_deposited(self, request: IntentRequest) -> Token:
        return wrapped(request.source, request.token_in)

    async def _bridge_quote(self, intent: Intent, route: BridgeRoute, payee: Address) -> BridgeQuote:
        return await self.client.bridge_quote(route, intent.held.amount, payee)

    async def _route(self, request: IntentRequest) -> BridgeRoute:
        source, destination = request.source, request.destination
        stages.require_spoke_pools(source, destination)
        routes = await self.client.routes(source, destination)
        bought = wrapped(destination, request.token_out)
        if origins := [sold for sold, far in routes if far == bought.address]:
            own = wrapped(source, request.token_in).address
            liked = [own, *(base.address for base in source.base_tokens)]
            sold = next((address for address in liked if address in origins), origins[0])
            return BridgeRoute(source, destination, await self.quoter.resolve(source, sold), bought)
        tokens: list[Token] = []
        for address in list(dict.fromkeys(far for _, far in routes))[:_MOST_NAMED]:
            with suppress(SwapgateError):
                tokens.append(await self.quoter.resolve(destination, address))
        symbols = ", ".join(token.label for token in tokens)
        raise SwapgateError(
            Code.CROSS_CHAIN_NOT_SUPPORTED,
            f"{request.token_out.label} cannot be bridged from {source.name} to {destination.name}. "
            + (f"These can: {symbols}. Bridge one of them, and swap there." if tokens else "No token can."),
            {"bridgeable": symbols},
            suggestions=tokens,
        )


class Erc7683Bridge(AcrossBridge):
    """The same deposit, made by a settler from a signed ERC-7683 order."""

    path, deposit_gas = IntentPath.ERC7683, stages.OPEN_GAS

    async def intent(self, request: IntentRequest) -> Intent:
        if not await settles(self.networks.node(request.source), request.destination):
            message = (
                f"No ERC-7683 settler opens orders from {request.source.name} to {request.destination.name} "
                f"(chains.{request.source.name}.origin_settler). Use the Across path."
            )
            raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message)
        return await super().intent(request)

    async def _depositing(self, intent: Intent, deposit: Deposit) -> Plan:
        chain = self.networks.chain(intent.held.chain)
        if not chain.origin_settler:  # the settings have changed since the intent began
            return await super()._depositing(intent, deposit)
        return stages.order_stage(chain.origin_settler, chain.chain_id, intent, deposit)

    def _as_deposited(self, request: IntentRequest) -> Token:
        """Permit2 moves no native coin, so an order needs it wrapped first."""
        return request.token_in


async def settles(node: EvmNode, destination: Chain) -> bool:
    """Whether the origin settler of the node's chain opens orders for that destination."""
    if not (settler := node.chain.origin_settler):
        return False
    reads = [
        erc7683.SPOKE_POOL.read(settler),
        erc7683.DESTINATION_SETTLERS.read(settler, destination.chain_id),
        erc7683.QUOTE_BEFORE_DEADLINE.read(settler),
    ]
    pool, far, lead = await node.read_many(reads)
    # The settler dates its quote `lead` before the open deadline, and the SpokePool must accept that.
    in_time = DEFAULT_SECONDS <= (lead or 0) <= across.QUOTE_SECONDS
    return bool(in_time and pool == node.chain.spoke_pool and far == destination.spoke_pool)
