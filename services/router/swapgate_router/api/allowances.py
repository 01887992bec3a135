"""CheckAllowance, ApproveToken, SignPermit2 and BatchPermit2, and permits as EIP-712 messages."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from swapgate.core.addresses import Address, checksummed, parse_address
from swapgate.core.amounts import format_units, parse_amount
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.substring_match import warnings_of
from swapgate.protocols import permit2
from swapgate.protocols.abi import from_hex, to_hex
from swapgate.protocols.universal_router import UsePermit
from swapgate.runtime.messages import token_message
from swapgate.v1 import wallet_pb2 as pb
from swapgate_router.api.records import outcome_fields, transaction_fields
from swapgate_router.api.writes import read_seconds, submit_on_chain
from swapgate_router.evm.venue import PermitTerms
from swapgate_router.model.plan import ApprovalTerms, Plan
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router
from swapgate_router.venues.allowances.allowances import allowance_text
from swapgate_router.venues.allowances.evm import permit_plan, read_spender, spender_label

_DEFAULT_PERMIT_SECONDS = 1800
_MAX_BATCH = 16


async def check_allowance(router: Router, request: pb.CheckAllowanceRequest) -> pb.CheckAllowanceResponse:
    adapter = router.chain(request.chain)
    report = await adapter.allowances.read(
        router.signer, request.owner, request.token, request.spender, request.amount
    )
    (token, match), second_layer = report.token, None
    if permit := report.permit:
        second_layer = pb.Permit2Allowance(
            spender=checksummed(adapter.chain.router),
            amount=str(permit.amount),
            amount_human=allowance_text(permit.amount, token),
            expiry=permit.expiration,
            nonce=permit.nonce,
            expired=permit.expiration < time.time(),
        )
    return pb.CheckAllowanceResponse(
        token=token_message(token),
        chain=adapter.chain.name,
        owner=checksummed(report.owner),
        spender=checksummed(report.spender),
        spender_label=report.spender_label,
        allowance=str(report.amount),
        allowance_human="unlimited" if report.is_unlimited else format_units(report.amount, token.decimals),
        is_approved=report.amount >= report.needed,
        approval_needed=report.amount < report.needed,
        permit2=second_layer,
        associated=report.associated,
        warnings=warnings_of(match),
    )


async def approve_token(
    router: Router, request: pb.ApproveTokenRequest, call: WriteCall
) -> pb.ApproveTokenResponse:
    async def make_plan(wallet: Address) -> Plan:
        allowances = router.chain(request.chain).allowances
        return await allowances.plan(wallet, request.token, request.spender, request.amount)

    operation = await submit_on_chain(router, request, call, make_plan)
    terms = operation.plan.terms
    assert isinstance(terms, ApprovalTerms)
    return pb.ApproveTokenResponse(
        **transaction_fields(operation, router.settings),
        token=token_message(terms.token),
        spender=checksummed(terms.spender),
        amount=allowance_text(terms.amount, terms.token),
        amount_raw=str(terms.amount),
        spender_label=router.chain(request.chain).allowances.label(terms.spender),
    )


async def sign_permit(
    router: Router, request: pb.SignPermit2Request, call: WriteCall
) -> pb.SignPermit2Response:
    fields, (only,) = await _permit(router, request, call, [request])
    return pb.SignPermit2Response(**fields, token=only.token, amount=only.amount, nonce=only.nonce)


async def batch_permit(
    router: Router, request: pb.BatchPermit2Request, call: WriteCall
) -> pb.BatchPermit2Response:
    if not 0 < len(request.tokens) <= _MAX_BATCH:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"tokens: give 1 to {_MAX_BATCH} tokens.")
    fields, tokens = await _permit(router, request, call, request.tokens)
    return pb.BatchPermit2Response(**fields, tokens=tokens)


async def _permit(
    router: Router,
    request: pb.SignPermit2Request | pb.BatchPermit2Request,
    call: WriteCall,
    entries: Sequence[pb.SignPermit2Request | pb.PermitAmount],
) -> tuple[dict[str, Any], list[pb.PermittedToken]]:
    async def make_plan(wallet: Address) -> Plan:
        node = router.networks.named(request.chain)
        seconds = read_seconds(request, "expiration_seconds", _DEFAULT_PERMIT_SECONDS)
        spender = read_spender(node.chain, request.spender, node.chain.router)
        tokens = await asyncio.gather(*(router.quoter.resolve(node.chain, entry.token) for entry in entries))
        amounts = [(token, parse_amount(e.amount, token)) for token, e in zip(tokens, entries, strict=True)]
        batch = isinstance(request, pb.BatchPermit2Request)
        return await permit_plan(node, wallet, amounts, spender, seconds, batch)

    operation = await submit_on_chain(router, request, call, make_plan)
    terms, step, chain = operation.plan.terms, operation.main_step, router.settings.chain(request.chain)
    assert isinstance(terms, PermitTerms)
    fields = outcome_fields(operation) | {
        "spender": checksummed(terms.permit.spender),
        "spender_label": spender_label(chain, terms.permit.spender),
        "deadline": terms.permit.sig_deadline,
        "signature": to_hex(step.signature) if step and step.signature else "",
        "permit_data": typed_data_message(terms.permit, chain),
    }
    return fields, [
        pb.PermittedToken(
            token=token_message(token), amount=format_units(entry.amount, token.decimals), nonce=entry.nonce
        )
        for token, entry in zip(terms.tokens, terms.permit.details, strict=True)
    ]


def typed_data_message(permit: permit2.Permit, chain: Chain) -> pb.TypedData:
    data = permit2.typed_data(permit, chain.chain_id, chain.contracts.permit2)
    return pb.TypedData(
        domain=data["domain"], types=data["types"], values=data["values"], primary_type=data["primaryType"]
    )


def read_signed_permit(message: pb.TypedData, signature: str) -> UsePermit | None:
    if not message.ByteSize() and not signature:
        return None
    values = message.values.fields
    details = values["details"].struct_value.fields
    try:
        amount, expiration, nonce = (
            int(details[key].string_value) for key in ("amount", "expiration", "nonce")
        )
        deadline, signed = int(values["sigDeadline"].string_value), from_hex(signature.strip())
        if not signed or amount >> 160 or (expiration | nonce) >> 48 or deadline >> 256:
            raise ValueError
    except ValueError:
        problem = "Send permit_data as BuildSwap returned it, with its signature in hex as permit_signature."
        raise SwapgateError(Code.INVALID_ARGUMENT, problem) from None
    token = parse_address(details["token"].string_value, "permit_data")
    spender = parse_address(values["spender"].string_value, "permit_data")
    return UsePermit(
        permit2.Permit((permit2.PermitDetails(token, amount, expiration, nonce),), spender, deadline), signed
    )
