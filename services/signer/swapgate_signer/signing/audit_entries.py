"""What the audit log says of a signature, a refusal and a decision. Every entry has `event` and `summary`."""

from typing import Any

from swapgate.core.addresses import checksummed
from swapgate_signer.ledger.approvals import TradeApproval
from swapgate_signer.payloads.model import Payload
from swapgate_signer.policy.statement import Statement, StatementLine
from swapgate_signer.signing.evaluation import Ruling


def signed(payload: Payload, ruling: Ruling, request_id: str, content: bytes) -> dict[str, Any]:
    assert ruling.statement
    return _present(
        event="signed",
        request_id=request_id,
        **_about(payload, content),
        **_effects(ruling.statement),
        charges={budget: str(units) for budget, units in ruling.charges.items()},
        approval_id=ruling.approval and ruling.approval.id,
    )


def refused(
    payload: Payload, ruling: Ruling, approval: TradeApproval | None, operation_id: str, request_id: str
) -> dict[str, Any]:
    assert ruling.refusal
    return _present(
        event="refused",
        request_id=request_id,
        operation_id=operation_id,
        **_about(payload),
        code=ruling.refusal.code.name,
        reason=ruling.refusal.message,
        summary=ruling.statement.summary if ruling.statement else "A payload that was not decoded.",
        approval_id=approval and approval.id,
    )


def decided(approval: TradeApproval) -> dict[str, Any]:
    return _present(
        event=approval.decision.value,
        approval_id=approval.id,
        operation_id=approval.operation_id,
        wallet=checksummed(approval.wallet),
        chain_id=approval.chain_id,
        reason=approval.reason,
        **_effects(approval.statement),
    )


def _about(payload: Payload, content: bytes | None = None) -> dict[str, Any]:
    return {
        "wallet": checksummed(payload.wallet.address),
        "chain_id": payload.chain_id,
        **payload.about(content),
    }


def _effects(statement: Statement) -> dict[str, Any]:
    return {
        "kind": statement.kind.value,
        "summary": statement.summary,
        "max_out": [_line(line, "") for line in statement.max_out],
        "min_in": [_line(line, "recipient") for line in statement.min_in],
        "allowances": [_line(line, "spender") for line in statement.allowances],
        "associations": [checksummed(line.token) for line in statement.associations],
        "loss_usd": statement.loss_usd,
        "expires_at": statement.expires_at or None,
    }


def _line(line: StatementLine, role: str) -> dict[str, Any]:
    party = {role: checksummed(line.party)} if line.party else {}
    return _present(
        token=checksummed(line.token),
        hedera_id=line.hedera_id,
        amount_raw=str(line.amount),
        usd=line.usd,
        chain=line.chain,
        **party,
    )


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
