"""The policy's rules. Each is a pure function that yields what it finds wrong with a payload."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.amounts import BPS, format_amount, format_fixed
from swapgate.core.chains import Bridge
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import entity_at
from swapgate.protocols.across import FILL_SECONDS, MAX_EXCLUSIVITY_OFFSET
from swapgate.protocols.erc20 import UNLIMITED_FROM
from swapgate.protocols.open_intents import MAX_EXPIRY_SECONDS
from swapgate_signer.effects.model import AllowanceGrant, CrossChainTerms, Kind, Layer, not_allowed
from swapgate_signer.policy import budgets
from swapgate_signer.policy.budgets import Budget
from swapgate_signer.policy.context import (
    APPROVABLE,
    RuleContext,
    Worth,
    accepted_tax,
    appraise,
    bridge_of,
    buys_unpriced,
    is_pinned,
    sells_without_price,
    share_of,
    tokens_abroad,
    tokens_to_price,
    tokens_touched,
)

CLOCK_SLACK_SECONDS = 10
START_SLACK_SECONDS = 60
MAX_CROSSING_GAIN_PERCENT = 10  # room for two chains' feeds to lag in opposite ways
MAX_EXCLUSIVITY_SECONDS = 300
APPROVAL_THRESHOLD = "approval_above_usd"
NO_PRICE = "price"
"""The waiver for a sale of a token whose source gives no price, or a price that could not be checked."""
NO_PAYEE = "payees"
"""The waiver for a payment to an account that the policy does not list."""

_SPARE_SIGNATURES = 1000
_SIGNATURES_PER_TRADE = 20


class Rule(StrEnum):
    """The rules, in the order in which their refusals are reported."""

    PAYLOAD = "payload"
    PAUSE = "pause"
    TOKEN_ALLOWLIST = "token_allowlist"
    RECIPIENT = "recipient"
    PRICE = "price"
    SPENDING_LIMIT = "spending_limit"
    RATE_LIMIT = "rate_limit"
    LOSS = "loss"
    APPROVAL = "approval"


@dataclass(frozen=True, slots=True)
class Breach:
    """One way in which a payload breaks a rule.

    `waiver` names the limit, where the owner may let a trade past it.
    """

    error: SwapgateError
    waiver: str = ""


@dataclass(frozen=True, slots=True)
class Findings:
    """What the rules found in one payload.

    Has an entry for each rule that could be applied. `worth` is None where a price is missing.
    """

    breaches: Mapping[Rule, list[Breach]] = field(default_factory=dict)
    worth: Worth | None = None


def judge(context: RuleContext) -> Findings:
    if context.effects.kind is Kind.RECOVERY:
        worth = appraise(context)
        found = {Rule.PAYLOAD: [*free_slot(context)], Rule.SPENDING_LIMIT: [*reserve(context, worth)]}
        return Findings({rule: [] for rule in Rule} | found, worth)
    found = {
        Rule.PAYLOAD: [*free_slot(context), *payload(context)],
        Rule.PAUSE: [*pause(context)],
        Rule.TOKEN_ALLOWLIST: [*token_allowlist(context)],
        Rule.RECIPIENT: [*recipients(context)],
    }
    if not found[Rule.TOKEN_ALLOWLIST]:
        found[Rule.PRICE] = [*fresh_prices(context)]
    if found[Rule.TOKEN_ALLOWLIST] or not all(breach.waiver for breach in found[Rule.PRICE]):
        return Findings(found)
    worth = appraise(context)
    found[Rule.PAYLOAD] += fillable(context, worth)
    found[Rule.SPENDING_LIMIT] = [*spending_limit(context, worth)]
    found[Rule.RATE_LIMIT] = [*rate_limit(context, worth)]
    found[Rule.LOSS] = [*loss(context, worth)]
    found[Rule.APPROVAL] = [*approval(context, worth)]
    return Findings(found, worth)


def free_slot(context: RuleContext) -> Iterator[Breach]:
    if context.account.is_held():
        message = "A withdrawal or revocation of the owner's has this nonce. Use the next one."
        yield Breach(SwapgateError(Code.SAFETY_NONCE_CONFLICT, message))


def payload(context: RuleContext) -> Iterator[Breach]:
    """A signature can be held back until its deadline, and a hook runs its author's code in the swap."""
    effects = context.effects
    if effects.expiry is None and effects.kind in (Kind.TRADE, Kind.PERMIT):
        yield Breach(not_allowed("it has no deadline"))
    if effects.opening:
        yield from _bridge(context, "across")
    if effects.crossing:
        yield from _crossing(context, effects.crossing)
    elif effects.kind in (Kind.TRADE, Kind.PERMIT) or effects.valid_from is None:
        yield from _near(context, effects.expiry, "its deadline")
    if effects.valid_from is not None and (wait := effects.valid_from - context.now) > START_SLACK_SECONDS:
        yield Breach(not_allowed(f"its valid start is {wait} s away, and the limit is {START_SLACK_SECONDS}"))
    if effects.is_order and not effects.crossing and buys_unpriced(context):
        # Only the receipt of a transaction of the signer's own frees such a token for sale.
        yield Breach(not_allowed("an order buys an unpriced token, which only a swap may buy"))
    for flow in effects.least_in:
        if context.arrival.policy.tax_bps(flow.token) and flow.token not in effects.measured:
            symbol = context.arrival.policy.token(flow.token).symbol
            shape = "only the minimum of a V2 exact input that pays the recipient is checked after the tax"
            if effects.kind is Kind.PAYMENT:
                shape = "a taxed token is not paid"
            yield Breach(not_allowed(f"{symbol} has a transfer tax and could arrive short: {shape}"))
    for hook in sorted(effects.hooks - context.policy.hooks):
        yield Breach(not_allowed(f"the V4 hook {checksummed(hook)} is not among the policy's `hooks`"))
    for grant in effects.allowances:
        if grant.amount:
            yield from _allowance(context, grant)


def _crossing(context: RuleContext, crossing: CrossChainTerms) -> Iterator[Breach]:
    """Until its fill deadline the money is out of reach, and a filler has an option on the price."""
    yield from _bridge(context, crossing.bridge)
    if context.effects.is_order:
        yield from _near(context, context.effects.expiry, "its open deadline")
    yield from _near(context, crossing.quoted_at, "its quote time")
    if (locked := crossing.refund_after - context.now) > MAX_EXPIRY_SECONDS:
        yield Breach(not_allowed(f"its expiry is {locked} s away, and the limit is {MAX_EXPIRY_SECONDS}"))
    wait = crossing.fill_deadline - context.now
    if wait > FILL_SECONDS + CLOCK_SLACK_SECONDS and not (
        crossing.refund_after and _is_like_for_like(context)
    ):
        yield Breach(not_allowed(f"its fill deadline is {wait} s away, and the limit is {FILL_SECONDS}"))
    if wait < -CLOCK_SLACK_SECONDS:
        yield Breach(not_allowed("its fill deadline has passed, so it could only wait for a refund"))
    is_time = crossing.exclusivity > MAX_EXCLUSIVITY_OFFSET
    alone = crossing.exclusivity - (context.now if is_time else 0)
    if alone > MAX_EXCLUSIVITY_SECONDS + (CLOCK_SLACK_SECONDS if is_time else 0):
        yield Breach(
            not_allowed(f"its exclusivity lasts {alone} s, and the limit is {MAX_EXCLUSIVITY_SECONDS}")
        )
    # Twin deposits are filled once, and Across's settlement then pays that filler the input of each.
    mark = budgets.deposit_nonce(context.policy.chain.chain_id, crossing.deposit_nonce)
    if context.account.used(mark) > context.account.in_slot(mark):
        yield Breach(not_allowed("another order has its depositNonce, and one fill could take both"))
    for flow in context.effects.most_out:
        yield from _bridgeable(context, flow.token)
    for token in tokens_abroad(context.effects):
        yield from _bridgeable(context.arrival, token)


def _is_like_for_like(context: RuleContext) -> bool:
    """One token for its namesake gives a filler no option, so an escrow's expiry is bound enough."""
    sold = {context.policy.token(flow.token).symbol for flow in context.effects.most_out}
    return sold == {context.arrival.policy.token(token).symbol for token in tokens_abroad(context.effects)}


def _bridge(context: RuleContext, bridge: Bridge) -> Iterator[Breach]:
    if bridge not in context.bridges:
        advice = f"The owner can allow it with `swapgate policy allow-bridge {bridge}`"
        yield Breach(not_allowed(f"{bridge} is not among the policy's `bridges`. {advice}"))


def fillable(context: RuleContext, worth: Worth) -> Iterator[Breach]:
    """Nobody fills at a loss, so such a deposit would only lock the money away until its refund."""
    if context.effects.crossing and worth.gain * 100 > worth.value * MAX_CROSSING_GAIN_PERCENT:
        asked = f"it asks {_usd(worth.value + worth.gain)} for {_usd(worth.value)}"
        yield Breach(not_allowed(f"{asked}, which no filler would pay"))


def _bridgeable(context: RuleContext, token: Address) -> Iterator[Breach]:
    if context.policy.is_unpriced(token):
        where = f"{context.policy.token(token).symbol} is unpriced on {context.policy.chain.name}"
        yield Breach(not_allowed(f"{where}, and an unpriced token is not bridged"))
    if context.policy.tax_bps(token):
        symbol = context.policy.token(token).symbol
        yield Breach(not_allowed(f"{symbol} has a transfer tax, and a taxed token is not bridged"))


def _allowance(context: RuleContext, grant: AllowanceGrant) -> Iterator[Breach]:
    pinned = is_pinned(grant, context.policy)
    # In Across's contracts 5.0.27 three things spend an allowance to the SpokePool: the wallet's deposits,
    # which are charged; its calls to Across's gateway, which are never signed; and the SpokePool's admin, by
    # an upgrade or `executeExternalCall`. That admin holds every deposit too, but is why the size is capped.
    # The Open Intents escrow draws on an allowance only for its owner's own call, and has the same cap.
    if bridge := bridge_of(grant, context.policy):
        yield from _bridge(context, bridge)
        yield from _bridgeable(context, grant.token)
    elif not pinned and grant.spender not in context.policy.spenders:
        spender = context.policy.name(grant.spender)
        yield Breach(not_allowed(f"the spender {spender} is not among the policy's `spenders`"))
    # Whoever holds an embedded permit's signature can submit it alone, so refusing it would protect nothing.
    if pinned and (grant.layer is Layer.TOKEN or grant.embedded):
        return
    if grant.amount >= UNLIMITED_FROM:
        yield Breach(not_allowed("only Permit2 may have an unlimited allowance, so name an amount"))
    yield from _near(context, grant.expiry, "the allowance's expiry")


def _near(context: RuleContext, moment: int | None, what: str) -> Iterator[Breach]:
    most = context.limits.deadline_seconds
    if moment is not None and moment > context.now + most + CLOCK_SLACK_SECONDS:
        error = not_allowed(f"{what} is {moment - context.now} s away, and deadline_seconds is {most}")
        yield Breach(SwapgateError(error.code, error.message, {"limit": str(most)}))


def pause(context: RuleContext) -> Iterator[Breach]:
    if context.pause is not None:
        yield Breach(paused(context.pause))


def paused(reason: str) -> SwapgateError:
    why = f" ({reason})" if reason else ""
    return SwapgateError(
        Code.SAFETY_PAUSED, f"The signer is paused{why}. Ask the owner, who alone can end that."
    )


def token_allowlist(context: RuleContext) -> Iterator[Breach]:
    yield from _listed(context, tokens_touched(context.effects))
    yield from _listed(context.arrival, tokens_abroad(context.effects))


def _listed(context: RuleContext, tokens: list[Address]) -> Iterator[Breach]:
    chain = context.policy.chain.name
    for token in tokens:
        if token not in context.policy.listings:
            name = context.policy.name(token)
            message = f"The policy does not allow the token {name} on {chain}. Ask the owner to add it."
            yield Breach(SwapgateError(Code.SAFETY_TOKEN_NOT_ALLOWED, message, {"token": checksummed(token)}))


def recipients(context: RuleContext) -> Iterator[Breach]:
    effects, policy = context.effects, context.arrival.policy
    if effects.kind is Kind.PAYMENT:
        (to,), code = effects.recipients, Code.SAFETY_RECIPIENT_NOT_ALLOWED
        if policy.is_unpayable(to):
            yield Breach(SwapgateError(code, f"What {policy.name(to)} gets is lost or free to anyone."))
        elif not (policy.payee_at(to) or policy.is_owners(to)):
            message = f"{policy.name(to)} is not among the policy's `payees` on {policy.chain.name}."
            yield Breach(SwapgateError(code, message), NO_PAYEE)
        return
    paid = effects.recipients | {flow.recipient for flow in effects.least_in}
    strangers = {
        "recipients": paid - policy.recipients - {context.wallet},
        "fee_recipients": {fee.recipient for fee in effects.fees} - policy.fee_recipients,
    }
    for key, addresses in strangers.items():
        for address in sorted(addresses):
            message = f"Funds would go to {policy.name(address)}, which is not among the policy's `{key}`."
            if effects.crossing:
                message += f" Those of {policy.chain.name} count here."
            if policy.is_hedera and not entity_at(address):
                message += " An account that has an EVM alias must be listed with it."
            yield Breach(SwapgateError(Code.SAFETY_RECIPIENT_NOT_ALLOWED, message))


def fresh_prices(context: RuleContext) -> Iterator[Breach]:
    policy, pays_fees = context.policy, context.max_fee is not None
    waiver = NO_PRICE if sells_without_price(context) else ""
    yield from _priced(context, tokens_to_price(context.effects, policy, pays_fees), waiver)
    yield from _priced(context.arrival, tokens_abroad(context.effects), "")
    if waiver and pays_fees and NATIVE not in context.prices.usd:
        message = (
            f"Without a price for {policy.chain.native.symbol}, the gas cannot be charged to its budget."
        )
        yield Breach(SwapgateError(Code.SAFETY_PRICE_UNAVAILABLE, message), budgets.DAY_GAS)
    if pays_fees and policy.is_rollup and context.prices.rollup_fees is None:
        message = f"The signer cannot read the L1 data fee of {policy.chain.name}. Check its rpc_urls."
        yield Breach(SwapgateError(Code.SAFETY_PRICE_UNAVAILABLE, message))
    if policy.is_hedera and context.effects.kind is Kind.TRADE and context.prices.gas_price is None:
        message = (
            f"The signer cannot read the gas price of {policy.chain.name}: {context.prices.gas_problem}."
        )
        yield Breach(SwapgateError(Code.SAFETY_PRICE_UNAVAILABLE, message))
    for token in tokens_to_price(context.effects, policy, pays_fees=False):  # a fee can do without the check
        if cause := context.prices.unverified.get(token):
            message = f"The signer cannot check {policy.token(token).symbol} against the market: {cause}."
            yield Breach(SwapgateError(Code.SAFETY_PRICE_UNAVAILABLE, message), NO_PRICE)


def _priced(context: RuleContext, tokens: list[Address], waiver: str) -> Iterator[Breach]:
    where = f" on {context.policy.chain.name}" if context.effects.crossing else ""
    for token in tokens:
        if token not in context.prices.usd:
            problem = context.prices.problems.get(token, "the policy declares it unpriced")
            message = f"The signer has no price for {context.policy.token(token).symbol}{where}: {problem}."
            yield Breach(SwapgateError(Code.SAFETY_PRICE_UNAVAILABLE, message), waiver)


def spending_limit(context: RuleContext, worth: Worth) -> Iterator[Breach]:
    code, limits = Code.SAFETY_SPENDING_LIMIT_EXCEEDED, context.limits
    if worth.value > limits.trade_usd:
        most = f"{limits.trade_usd:f}"
        message = (
            f"The {context.effects.kind} is worth {_usd(worth.value)}, and trade_usd is {most}. Trade less."
        )
        yield Breach(SwapgateError(code, message, {"limit": most, "remaining": most}), "trade_usd")
    for key in (budgets.DAY_VOLUME, budgets.DAY_UNPRICED):
        yield from _within(context, worth, budgets.wallet_budget(limits, key), code)
    for name in filter(None, map(context.policy.payee_at, context.effects.recipients)):
        advice = f"That is {name}'s limit, for all wallets and chains. Each charge lapses after 24 hours."
        yield from _within(context, worth, budgets.payee_budget(context.policy, name), code, advice)
    for flow in context.effects.most_out:
        if context.policy.is_unpriced(flow.token):
            bought = format_amount(context.account.bought(flow.token), context.policy.token(flow.token))
            advice = f"That is beside the {bought} that this signer bought."
            yield from _within(context, worth, budgets.sale_budget(context.policy, flow.token), code, advice)
    yield from _bridge_allowances(context)
    advice = "Each charge is its worst case until its block is final, and lapses after 24 hours."
    for breach in _within(context, worth, budgets.wallet_budget(limits, budgets.DAY_GAS), code, advice):
        yield Breach(breach.error, budgets.DAY_GAS)  # also for the allowances that an approved trade needs


def _bridge_allowances(context: RuleContext) -> Iterator[Breach]:
    """A bridge's admin could take such an allowance. The bound leaves room for an approved large trade."""
    most = max(context.limits.day_usd, context.limits.trade_usd)
    for grant in context.effects.allowances:
        value = context.usd(grant.token, grant.amount) or 0
        if bridge_of(grant, context.policy) and value > most:
            message = (
                f"The allowance to the bridge is worth {_usd(Fraction(value))}, and may be at most "
                f"{most:f}, the larger of day_usd and trade_usd. Bridge less."
            )
            yield Breach(SwapgateError(Code.SAFETY_SPENDING_LIMIT_EXCEEDED, message, {"limit": f"{most:f}"}))


def rate_limit(context: RuleContext, worth: Worth) -> Iterator[Breach]:
    trades = budgets.wallet_budget(context.limits, budgets.TRADES)
    yield from _within(context, worth, trades, Code.SAFETY_RATE_LIMIT_EXCEEDED, "Try again later.")
    yield from _flood(context)


def loss(context: RuleContext, worth: Worth) -> Iterator[Breach]:
    code, effects = Code.SAFETY_LOSS_LIMIT_EXCEEDED, context.effects
    disputes = [context.prices.disputes.get(flow.token) for flow in effects.most_out]
    disputes += [context.arrival.prices.disputes.get(flow.token) for flow in effects.least_in]
    advice = " ".join(dict.fromkeys(filter(None, disputes)))
    if effects.kind is Kind.TRADE and not effects.least_in:
        yield Breach(SwapgateError(code, "Nothing is certain to arrive. Give the trade a minimum."))
    if effects.kind is Kind.TRADE and not buys_unpriced(context):
        own = [context.policy.listings[flow.token].trade_loss_bps for flow in effects.most_out]
        own += [context.arrival.policy.listings[flow.token].trade_loss_bps for flow in effects.least_in]
        most = max((bps for bps in own if bps is not None), default=context.limits.trade_loss_bps)
        if (worth.loss - (tax := accepted_tax(context))) * BPS > worth.value * most:
            beside = f", beside a tax of {_usd(tax)}" if tax else ""
            message = (
                f"At the signer's prices the trade may lose {_usd(worth.loss)} of {_usd(worth.value)}, which "
                f"is {format_fixed(worth.loss * BPS / worth.value, 1)} bps, and trade_loss_bps is {most}"
                f"{beside}. {advice or 'Trade less, or with less slippage.'}"
            )
            yield Breach(SwapgateError(code, message, {"limit": str(most)}), "trade_loss_bps")
    yield from _within(context, worth, budgets.wallet_budget(context.limits, budgets.DAY_LOSS), code, advice)


def approval(context: RuleContext, worth: Worth) -> Iterator[Breach]:
    threshold, kind = context.limits.approval_above_usd, context.effects.kind
    if threshold is not None and worth.value > threshold:
        message = f"The {kind} is worth {_usd(worth.value)}, and approval_above_usd is {threshold:f}."
        error = SwapgateError(Code.SAFETY_APPROVAL_REQUIRED, message, {"limit": f"{threshold:f}"})
        yield Breach(error, APPROVAL_THRESHOLD)


def reserve(context: RuleContext, worth: Worth) -> Iterator[Breach]:
    """All that bounds a recovery's gas: it needs no price, and ignores pause and other budgets."""
    advice = "Offer a lower fee, or ask the owner to raise the reserve."
    budget = budgets.reserve_budget(context.policy)
    yield from _within(context, worth, budget, Code.SAFETY_SPENDING_LIMIT_EXCEEDED, advice)
    yield from _flood(context)


def _flood(context: RuleContext) -> Iterator[Breach]:
    """Permits and replacements may cost no budget, but each is recorded, and a full disk stops recovery."""
    most = _SPARE_SIGNATURES + _SIGNATURES_PER_TRADE * context.limits.trades_per_hour
    if context.account.signatures(share_of(context.effects)) >= most:
        message = f"The wallet has used its {most} such signatures of the hour. Look at what asks for them."
        yield Breach(SwapgateError(Code.SAFETY_RATE_LIMIT_EXCEEDED, message, {"limit": str(most)}))


def _within(
    context: RuleContext, worth: Worth, budget: Budget, code: Code, advice: str = ""
) -> Iterator[Breach]:
    added = worth.charges.get(budget.key, 0) - context.account.in_slot(budget.key)
    left = max(budget.limit - context.account.used(budget.key), 0)
    if added > left:
        facts = {"limit": budget.display(budget.limit), "remaining": budget.display(left)}
        message = (
            f"{budget.name} is {facts['limit']} {budget.unit}, of which {facts['remaining']} is left, "
            f"and this needs {budget.display(added)}. {advice or 'Each charge lapses after 24 hours.'}"
        )
        waiver = budget.key if context.effects.kind in APPROVABLE else ""
        yield Breach(SwapgateError(code, message, facts | {"budget": budget.name}), waiver)


def _usd(value: Fraction) -> str:
    return f"{format_fixed(value, 2 if value >= 1 else budgets.USD_DECIMALS)} USD"
