"""Payments on Hedera: one CryptoTransfer, of HBAR or of a token."""

from collections.abc import Sequence

from swapgate.core.addresses import NATIVE, Address, parse_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId, is_entity_id, long_zero, require_int64
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_records import Transaction
from swapgate.v1.policy_pb2 import Payee
from swapgate_router.hedera import accounts
from swapgate_router.hedera.account_state import AccountState
from swapgate_router.hedera.network import HederaClient, HederaLane
from swapgate_router.hedera.records import HEDERA
from swapgate_router.hedera.token_rules import holding_fault, named, token_fault
from swapgate_router.hedera.venue import HederaVenue, Simulation
from swapgate_router.model.plan import Plan, TransferTerms
from swapgate_router.signer_client import Party
from swapgate_router.venues.payments.payments import (
    account_named,
    payee_name,
    payment_plan,
    require_reachable,
)


async def hedera_payment(
    network: HederaClient, wallet: Party, token: Token, amount: int, to: str, payees: Sequence[Payee]
) -> Plan:
    chain, own = network.chain, long_zero(wallet.id)
    text = account_named(to, payees, chain.name)
    contracts = map(long_zero, chain.contracts.model_dump(exclude_none=True).values())
    lost: set[Address] = {NATIVE, token.address, chain.wrapped_native.address, *contracts}
    # Before the look-up too, which finds no account at a token's id.
    given = long_zero(chain.parse_id(text, "to")) if is_entity_id(text) else parse_address(text, "to")
    require_reachable(given, own, lost)
    party = await accounts.anyone(network, text, "to")
    require_reachable(long_zero(party.id), own, lost)
    name = payee_name(to, payees, [party.address, long_zero(party.id)])
    terms = TransferTerms(token, require_int64(amount, "The amount"), party.address, name, party.id)
    return payment_plan(terms, usd_prices={NATIVE: (await network.fees()).usd_per_hbar}, executor=HEDERA)


def require_not_whbar(chain: HederaChain, text: str) -> None:
    """Discovery takes the WHBAR token for the coin, and a payment must not send the one for the other."""
    wrapped = chain.wrapped_native
    named_id = chain.parse_id(text, "token") if is_entity_id(text) else None
    if named_id == wrapped.hedera_id or text.lower() in (
        wrapped.address,
        "whbar",
        "wrapped hbar",
        wrapped.name.lower(),
    ):
        raise SwapgateError(Code.INVALID_ARGUMENT, "token: Swapgate does not pay in WHBAR. Pay in HBAR.")


class HederaPaymentVenue(HederaVenue):
    """No mirror node simulates a CryptoTransfer, so what could stop it is read instead."""

    async def simulate(self, lane: HederaLane, plan: Plan, state: AccountState) -> Simulation:
        terms = plan.terms
        assert isinstance(terms, TransferTerms)
        token = terms.token
        if token.is_native:
            return Simulation(state.association.fault)
        rules = await lane.network.rules(token)
        if rules and rules.has_custom_fees:
            message = (
                f"{named(token)} has custom fees. They can take more from the wallet than the signed amount, "
                "where no limit of the policy counts it, so Swapgate does not pay in it."
            )
            return Simulation(SwapgateError(Code.SAFETY_TOKEN_NOT_ALLOWED, message))
        own_fault = token_fault(token, rules) or holding_fault(token, state.account.id, state.held)
        return Simulation(own_fault or state.association.fault)

    def transferred(self, plan: Plan, payer: EntityId, record: Transaction) -> tuple[int, ...]:
        terms = plan.terms
        assert isinstance(terms, TransferTerms)
        if terms.token.is_native:  # the record's changes in HBAR hold fees and staking rewards too
            return terms.amount, terms.amount
        token, changes = terms.token.address, record.changes
        return -changes.get((payer, token), 0), changes.get((EntityId(terms.account_id), token), 0)
