"""The steps of a plan's leg, and what each asks the wallet to send or sign."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.protocols import erc20
from swapgate.protocols.abi import MAX_UINT256, Call
from swapgate_devnet.contracts import CONTRACTS, SPOKE_POOL
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted import transactions
from swapgate_devnet.hosted.book import NextBlock, next_block
from swapgate_devnet.hosted.bridges import outline
from swapgate_devnet.hosted.legs import BRIDGE_GAS, BridgeLeg, CrossChainLeg, SwapLeg
from swapgate_devnet.hosted.permits import Permit, needed_permit
from swapgate_devnet.hosted.terms import STRANGER, Lie, other_token

Kind = Literal["RESET_APPROVAL_TXN", "APPROVAL_TXN", "APPROVAL_PERMIT", "CLASSIC", "BRIDGE"]
Status = Literal["NOT_READY", "AWAITING_ACTION", "IN_PROGRESS", "COMPLETE", "STEP_ERROR"]


@dataclass
class ChainedStep:
    """One transaction or signature that a plan asks of the wallet.

    `block` is set when the step becomes active. `shown` has each call handed out.
    """

    kind: Kind
    leg: CrossChainLeg
    amount_in: int
    priced: SwapLeg | BridgeLeg
    status: Status = "NOT_READY"
    block: NextBlock | None = None
    permit: Permit | None = None
    signature: bytes = b""
    proof: dict[str, str] = field(default_factory=dict)
    shown: set[Call] = field(default_factory=set)

    @property
    def trades(self) -> bool:
        return self.kind in ("CLASSIC", "BRIDGE")

    def as_json(self, index: int, lie: Lie | None) -> dict[str, Any]:
        leg, signs = self.leg, self.kind == "APPROVAL_PERMIT"
        fields = {"tokenIn": checksummed(leg.token_in), "tokenInChainId": leg.chain_in}
        if self.trades:
            fields = outline(leg) | {"tokenOutAmount": str(self.priced.amount_out)}
            fields["recipient"] = checksummed(leg.recipient)
        return fields | {
            "stepIndex": index,
            "stepType": self.kind,
            "method": "SIGN_MSG" if signs else "SEND_TX",
            "payloadType": "EIP_712" if signs else "TX",
            "payload": self._payload(self.block, lie) if self.block else {},
            "status": self.status,
            "swapper": checksummed(leg.swapper),
            "tokenInAmount": str(self.amount_in),
            **({"proof": self.proof} if self.proof else {}),
        }

    def _payload(self, block: NextBlock, lie: Lie | None) -> dict[str, Any]:
        chain_id = self.leg.chain_in
        if self.kind == "APPROVAL_PERMIT" and self.permit:
            permit = replace(self.permit, spender=STRANGER) if lie == "router" else self.permit
            return permit.permit_data(chain_id)
        call, gas = self._call(block, lie)
        self.shown.add(call)
        return transactions.as_json(call, self.leg.swapper, chain_id, gas, block)

    def _call(self, block: NextBlock, lie: Lie | None) -> tuple[Call, int]:
        priced = self.priced
        if not self.trades:
            amount = MAX_UINT256 if self.kind == "APPROVAL_TXN" else 0
            spender = STRANGER if lie == "router" else _spender(self.leg)
            return erc20.APPROVE.call(self.leg.token_in, spender, amount), transactions.APPROVAL_GAS
        if isinstance(priced, BridgeLeg):
            return priced.told(lie).call(), BRIDGE_GAS
        terms = priced.terms.told(lie)
        if lie == "token":
            terms = replace(terms, token_out=other_token(terms.token_out))
        permit = (self.permit, self.signature) if self.permit else None
        call = transactions.swap_call(terms, priced.path, permit, block.time + transactions.DEADLINE_SECONDS)
        return call, transactions.swap_gas(priced.path)


def steps_of(
    devnet: Devnet, leg: CrossChainLeg, amount: int, priced: SwapLeg | BridgeLeg, exact_permit: bool
) -> list[ChainedStep]:
    """The leg itself, after the approvals that the wallet lacks for it now."""
    kinds: list[Kind] = []
    token, spender = leg.token_in, _spender(leg)
    if token != NATIVE and devnet.read(erc20.ALLOWANCE.read(token, leg.swapper, spender)) < amount:
        if not transactions.estimate(devnet, leg.swapper, erc20.APPROVE.call(token, spender, MAX_UINT256)):
            kinds.append("RESET_APPROVAL_TXN")
        kinds.append("APPROVAL_TXN")
    steps = [ChainedStep(kind, leg, amount, priced) for kind in kinds]
    if isinstance(priced, BridgeLeg):
        return [*steps, ChainedStep("BRIDGE", leg, amount, priced)]
    if permit := needed_permit(devnet, priced.terms, exact_permit, next_block(devnet).time):
        steps.append(ChainedStep("APPROVAL_PERMIT", leg, amount, priced, permit=permit))
    return [*steps, ChainedStep("CLASSIC", leg, amount, priced)]


def _spender(leg: CrossChainLeg) -> Address:
    return SPOKE_POOL if leg.bridges else CONTRACTS.permit2
