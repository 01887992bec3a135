"""CheckAllowance, ApproveToken, SignPermit2 and BatchPermit2."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from swapgate.core.addresses import checksummed, is_address, parse_address
from swapgate.core.amounts import format_units, is_max, parse_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.substring_match import warnings_of
from swapgate.core.tokens import Token
from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import MAX_UINT256, to_hex
from swapgate.runtime.messages import token_message
from swapgate.v1 import wallet_pb2 as pb
from swapgate_router.api.records import outcome_fields, transaction_fields
from swapgate_router.api.typed_data import typed_data_message
from swapgate_router.api.writes import read_seconds, submit_on_chain
from swapgate_router.model.plan import ApprovalTerms, PermitTerms, Plan
from swapgate_router.pipeline.lane import EvmLane
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router
from swapgate_router.venues.allowances.evm import (
    allowance_text,
    approval_plan,
    permit_plan,
    read_spender,
    spender_label,
)

_DEFAULT_PERMIT_SECONDS = 1800
_MAX_BATCH = 16


async def check_allowance(router: Router, request: pb.CheckAllowanceRequest) -> pb.CheckAllowanceResponse:
    chain = router.settings.chain(request.chain)
    spender, node = read_spender(chain, request.spender, chain.contracts.permit2), router.networks.node(chain)
    token, match = await router.quoter.look_up(chain, request.token)
    needed = parse_amount(request.amount, token) if request.amount.strip() else 1
    owner = await router.signer.owner(request.owner, "owner")
    allowance, second_layer = MAX_UINT256, None
    if not token.is_native:
        allowance, permit = await asyncio.gather(
            node.read(erc20.ALLOWANCE.read(token.address, owner, spender)),
            node.read(permit2.allowance(chain.contracts.permit2, owner, token.address, chain.router)),
        )
        second_layer = pb.Permit2Allowance(
            spender=checksummed(chain.router),
            amount=str(permit.amount),
            amount_human=allowance_text(permit.amount, token),
            expiry=permit.expiration,
            nonce=permit.nonce,
            expired=permit.expiration < time.time(),
        )
    return pb.CheckAllowanceResponse(
        token=token_message(token),
        chain=chain.name,
        owner=checksummed(owner),
        spender=checksummed(spender),
        spender_label=spender_label(chain, spender),
        allowance=str(allowance),
        allowance_human=allowance_text(allowance, token),
        is_approved=allowance >= needed,
        approval_needed=allowance < needed,
        permit2=second_layer,
        warnings=warnings_of(match),
    )


async def approve_token(
    router: Router, request: pb.ApproveTokenRequest, call: WriteCall
) -> pb.ApproveTokenResponse:
    async def make_plan(lane: EvmLane) -> Plan:
        spender = read_spender(lane.chain, request.spender, lane.chain.contracts.permit2)
        token = await _token_to_approve(router, lane, request)
        unlimited = is_max(request.amount) or request.amount.strip().lower() in ("", "unlimited")
        amount = MAX_UINT256 if unlimited else parse_amount(request.amount, token, allow_zero=True)
        return await approval_plan(lane.node, lane.wallet, ApprovalTerms(token, spender, amount))

    operation = await submit_on_chain(router, request, call, make_plan)
    terms = operation.plan.terms
    assert isinstance(terms, ApprovalTerms)
    return pb.ApproveTokenResponse(
        **transaction_fields(operation, router.settings),
        token=token_message(terms.token),
        spender=checksummed(terms.spender),
        amount=allowance_text(terms.amount, terms.token),
        amount_raw=str(terms.amount),
    )


async def _token_to_approve(router: Router, lane: EvmLane, request: pb.ApproveTokenRequest) -> Token:
    """A revocation by address needs nothing of discovery, so it works while that is down."""
    try:
        return await router.quoter.resolve(lane.chain, request.token)
    except SwapgateError as error:
        if (
            error.code is not Code.UPSTREAM_UNAVAILABLE
            or request.amount.strip() != "0"
            or not is_address(request.token)
        ):
            raise
        address = parse_address(request.token, "token")
        return Token(address, checksummed(address), decimals=0, listed=False)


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
    async def make_plan(lane: EvmLane) -> Plan:
        seconds = read_seconds(request, "expiration_seconds", _DEFAULT_PERMIT_SECONDS)
        spender = read_spender(lane.chain, request.spender, lane.chain.router)
        tokens = await asyncio.gather(*(router.quoter.resolve(lane.chain, entry.token) for entry in entries))
        amounts = [(token, parse_amount(e.amount, token)) for token, e in zip(tokens, entries, strict=True)]
        batch = isinstance(request, pb.BatchPermit2Request)
        return await permit_plan(lane.node, lane.wallet, amounts, spender, seconds, batch)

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
