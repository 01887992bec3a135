"""Signs a payload that the rules allow, and writes it to the ledger with all that it changes."""

from collections import Counter
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address
from swapgate_signer.effects.model import Kind
from swapgate_signer.ledger.claims import Claim, Movement, SignedAttempt, WalletToken
from swapgate_signer.ledger.signatures import Signature
from swapgate_signer.ledger.writer import LedgerWriter, Signing
from swapgate_signer.payloads.model import Payload
from swapgate_signer.policy import budgets
from swapgate_signer.policy.context import RuleContext, share_of
from swapgate_signer.settlement import unpriced_holdings
from swapgate_signer.signing import audit_entries
from swapgate_signer.signing.evaluation import Ruling


def sign_and_record(
    payload: Payload, ruling: Ruling, request_id: str, salt: bytes, ledger: LedgerWriter
) -> Signature:
    wallet, slot, context, statement = payload.wallet.address, payload.slot, ruling.context, ruling.statement
    assert slot and context and statement
    effects, signed = context.effects, payload.sign(context.policy.chain, salt)
    attempt = SignedAttempt(payload.reference(signed), statement.expires_at, payload.nonce, effects.is_order)
    movements = _movements(context)
    for token in {each.token for each in movements if each.party == context.wallet}:
        if context.policy.is_unpriced(token):
            taken = ruling.charges.get(budgets.resale(payload.chain_id, token), 0)
            unpriced_holdings.record_trade(
                ledger, WalletToken(wallet, payload.chain_id, token), slot, attempt, taken
            )
    if effects.kind is Kind.RECOVERY:
        fee_budget, fee_rate = budgets.recovery_reserve(payload.chain_id), Fraction(1)
    else:
        fee_budget, fee_rate = budgets.DAY_GAS, _unit_usd(context, NATIVE) * 10**budgets.USD_DECIMALS
    is_paid_later = effects.is_order or bool(effects.crossing)
    charges = dict(ruling.charges)
    # A taxed token may log a transfer with or without its tax, so its amounts stay at their worst.
    movements = tuple(each for each in movements if not context.policy.tax_bps(each.token))
    claim = Claim(
        payload.chain_id, context.wallet, attempt, charges, fee_budget, fee_rate, movements, is_paid_later
    )
    signature = Signature(request_id, payload.fingerprint(), signed, statement)
    entry = audit_entries.signed(payload, ruling, request_id, signed)
    claimed = claim if attempt.reference else None
    ledger.record_signing(
        Signing(signature, wallet, slot, share_of(effects), charges, claimed, ruling.approval, entry)
    )
    return signature


def _movements(context: RuleContext) -> tuple[Movement, ...]:
    """What arrives on another chain is not in this one's receipt."""
    effects = context.effects
    if effects.kind is not Kind.TRADE or effects.crossing:
        return ()
    worst = Counter({(context.wallet, flow.token): -flow.amount for flow in effects.most_out})
    worst.update({(flow.recipient, flow.token): flow.amount for flow in effects.least_in})
    return tuple(
        Movement(party, token, change, _unit_usd(context, token), _unit_usd(context, token, arriving=True))
        for (party, token), change in worst.items()
    )


def _unit_usd(context: RuleContext, token: Address, arriving: bool = False) -> Fraction:
    return context.usd(token, 1, arriving) or Fraction(0)
