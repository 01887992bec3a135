"""The Trading API's cross-chain quotes, plans and deposits, held to the request before anything is signed."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.amounts import MAX_AMOUNT
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols import across, erc20
from swapgate.protocols.abi import Call, MalformedData
from swapgate.protocols.across import Deposit
from swapgate.protocols.uniswapx_json import read_address, read_number
from swapgate_router.venues.cross_chain.records import Intent
from swapgate_router.venues.cross_chain.stages import spoke_pool, wrapped
from swapgate_router.venues.trading_api.clients import API_ROUTER
from swapgate_router.venues.trading_api.http import (
    AlteredAnswer,
    ServiceError,
    items,
    reading,
    require,
    table,
    unusable,
)
from swapgate_router.venues.trading_api.transactions import read_call

GRANTS = ("APPROVAL_TXN", "RESET_APPROVAL_TXN", "APPROVAL_PERMIT")
TRADES = ("CLASSIC", "WRAP", "UNWRAP", "BRIDGE")

_MAX_STEPS = 64
_MAX_EXCLUSIVE_SECONDS = 300
_LEAST_FILL_SECONDS = 300
_PLAN_ID = re.compile(r"[0-9A-Za-z_-]{1,64}")
_NO_ROUTE = ("NoRouteFoundError", "UnsupportedTokenError", "UnsupportedChainError", "ResourceNotFound")


@contextmanager
def explained() -> Iterator[None]:
    """The API's failures in an intent's terms."""
    try:
        with reading():
            yield
    except ServiceError as error:
        if error.reason == "QuoteAmountTooLowError":
            message = "The Trading API finds the amount too small to pay for the bridge. Send more."
            raise SwapgateError(Code.AMOUNT_TOO_SMALL, message) from None
        if error.reason in _NO_ROUTE:
            message = f"The Trading API has no way between these tokens and chains ({error.reason})."
            raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message) from None
        raise SwapgateError(Code.FILLER_NETWORK_UNAVAILABLE, error.message) from None


def quoted_output(asked: Mapping[str, Any], body: Mapping[str, Any]) -> int:
    """`asked` is the request to /quote."""
    sold, bought = table(body.get("input"), "input"), table(body.get("output"), "output")
    for key, own, what in (
        ("chainId", "tokenInChainId", "source chain"),
        ("tokenInChainId", "tokenInChainId", "source chain"),
        ("destinationChainId", "tokenOutChainId", "destination chain"),
        ("tokenOutChainId", "tokenOutChainId", "destination chain"),
    ):
        require(read_number(body.get(key, asked[own]), key) == asked[own], f"it names another {what}")
    for part, key, wanted, what in (
        (body, "swapper", asked["swapper"], "swapper"),
        (sold, "token", asked["tokenIn"], "input token"),
        (bought, "token", asked["tokenOut"], "output token"),
        (bought, "recipient", asked.get("recipient", asked["swapper"]), "recipient"),
    ):
        require(read_address(part.get(key, wanted), key) == wanted.lower(), f"it names another {what}")
    require(read_amount(sold, "amount") == int(asked["amount"]), "it sells another amount")
    return read_amount(bought, "amount")


def read_amount(part: Mapping[str, Any], key: str) -> int:
    if not 0 < (amount := read_number(part.get(key), key)) <= MAX_AMOUNT:
        raise MalformedData(f"{key} is out of range")
    return amount


def read_plan(
    reply: Mapping[str, Any], wallet: Address, recipient: Address
) -> tuple[str, list[Mapping[str, Any]]]:
    """Its id, and its steps from the current one on."""
    for key, wanted in (("swapper", wallet), ("recipient", recipient)):
        require(read_address(reply.get(key), key) == wanted, f"its plan names another {key}")
    if not _PLAN_ID.fullmatch(plan_id := str(reply.get("planId") or "")):
        raise MalformedData("planId is no id")
    current = read_number(reply.get("currentStepIndex"), "currentStepIndex")
    steps = [table(step, "a step") for step in items(reply.get("steps"), "steps", _MAX_STEPS)]
    steps = [step for step in steps if read_number(step.get("stepIndex"), "stepIndex") >= current]
    if not steps or reply.get("status") in ("COMPLETED", "FAILED"):
        raise unusable("its plan has ended early")
    for step in steps:
        method = "SIGN_MSG" if step.get("stepType") == "APPROVAL_PERMIT" else "SEND_TX"
        if step.get("stepType") not in (*GRANTS, *TRADES) or step.get("method") != method:
            raise unusable("its plan has a kind of step that Swapgate does not take")
    return plan_id, sorted(steps, key=lambda step: read_number(step["stepIndex"], "stepIndex"))


def require_own_grant(chain: Chain, intent: Intent, wallet: Address, step: Mapping[str, Any]) -> None:
    """It is never signed. One for something else shows what the service is up to."""
    if step["stepType"] == "APPROVAL_PERMIT":
        values = table(table(step.get("payload"), "payload").get("values"), "values")
        token = read_address(table(values.get("details"), "details").get("token"), "token")
        spender = read_address(values.get("spender"), "spender")
        wanted = chain.contracts.routers.get(API_ROUTER)
    else:
        call = read_call(chain, wallet, step, "payload")
        token, spender = call.to, erc20.APPROVE.arguments(call.data)[0]
        wanted = spoke_pool(chain) if intent.move.is_bridge else chain.contracts.permit2
    require(token == intent.held.token.address, "its approval is for another token")
    require(spender == wanted, "its approval names another spender")


def read_deposit(source: Chain, destination: Chain, intent: Intent, wallet: Address, call: Call) -> Deposit:
    """All but its output amount is held to the intent."""
    require(call.to == spoke_pool(source), "its transaction does not go to the SpokePool")
    try:
        deposit = across.decode_deposit(call.data)
    except MalformedData:
        raise AlteredAnswer("its calldata is no Across deposit") from None
    held, now = intent.held, int(time.time())
    for found, wanted, what in (
        (deposit.depositor, wallet, "depositor"),
        (deposit.recipient, intent.payee(wallet), "recipient"),
        (deposit.destination_chain_id, destination.chain_id, "destination chain"),
        (deposit.input_token, wrapped(source, held.token).address, "input token"),
        (deposit.output_token, wrapped(destination, intent.move.bought.token).address, "output token"),
        (deposit.input_amount, held.amount, "amount"),
        (call.value, held.amount * held.token.is_native, "value"),
    ):
        require(found == wanted, f"its deposit has another {what}")
    require(not deposit.message, "its deposit carries a message")
    exclusive = deposit.exclusivity - now * (deposit.exclusivity > across.MAX_EXCLUSIVITY_OFFSET)
    require(exclusive <= _MAX_EXCLUSIVE_SECONDS, "its deposit shuts out other fillers for long")
    lead = deposit.fill_deadline - now
    require(_LEAST_FILL_SECONDS <= lead <= across.FILL_SECONDS, "its fill deadline is out of range")
    return deposit
