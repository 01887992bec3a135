"""`swapgate intent` and `swapgate intent-status`."""

from dataclasses import dataclass
from typing import Annotated

import typer

from swapgate.v1 import intent_pb2 as pb
from swapgate.v1 import operation_pb2 as ops
from swapgate_cli.options import TAKES_AMOUNT, Slippage, TradeAmount, whole_number
from swapgate_cli.output import print_fields
from swapgate_cli.records import funds_text, is_operation_id, status_text, step_fields, time_text
from swapgate_cli.session import Session, Writing, command
from swapgate_cli.trades import amount_text, checks_text, outcome_text, symbol_text

_PATHS = {
    "auto": pb.INTENT_PATH_UNSPECIFIED,
    "open-intents": pb.INTENT_PATH_OPEN_INTENTS,
    "erc7683": pb.INTENT_PATH_ERC7683,
    "across": pb.INTENT_PATH_ACROSS,
    "trading-api": pb.INTENT_PATH_TRADING_API,
}
_PATH_NAMES = {
    pb.INTENT_PATH_OPEN_INTENTS: "an Open Intents order",
    pb.INTENT_PATH_ERC7683: "an ERC-7683 order",
    pb.INTENT_PATH_ACROSS: "an Across deposit",
    pb.INTENT_PATH_TRADING_API: "the Trading API",
}


@dataclass
class Crossing(Writing):
    given_chain: Annotated[
        str,
        typer.Option(
            "--chain",
            "--from-chain",
            metavar="NAME",
            help="The source chain. Default: `default_chain`.",
            show_default=False,
        ),
    ] = ""


@command
def intent(
    amount: TradeAmount,
    token_in: Annotated[str, typer.Argument(metavar="TOKEN_IN", help="What to pay, on the source chain.")],
    token_out: Annotated[str, typer.Argument(metavar="TOKEN_OUT", help="What to get, on the destination.")],
    destination: Annotated[
        str, typer.Option("--to-chain", metavar="NAME", help="The destination chain.", show_default=False)
    ],
    session: Crossing,
    recipient: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Default: the wallet.", show_default=False)
    ] = "",
    fill_deadline_seconds: Annotated[
        int | None, whole_number("How long fillers have. Default: 3600.")
    ] = None,
    slippage_bps: Slippage = None,
    path: Annotated[str, typer.Option("--path", metavar="PATH", help=f"{', '.join(_PATHS)}.")] = "auto",
) -> None:
    """Swap to another chain, and do not wait for the fill. Exits with 1 if it stops half way."""
    if (name := path.strip().lower().replace("_", "-").replace("erc-", "erc")) not in _PATHS:
        raise typer.BadParameter(f"choose one of: {', '.join(_PATHS)}", param_hint="--path")
    reply = session.client.submit_cross_chain_intent(
        token_in=token_in,
        token_out=token_out,
        amount=amount,
        source_chain=session.given_chain or session.chain,
        destination_chain=destination,
        recipient=recipient,
        fill_deadline_seconds=fill_deadline_seconds,
        slippage_bps=slippage_bps,
        path=_PATHS[name],
        wallet=session.wallet,
        request_id=session.request_id,
    )
    session.show(reply, _print_intent)
    if reply.status == ops.OPERATION_STATUS_PARTIAL:
        raise typer.Exit(1)


@command
def intent_status(
    key: Annotated[str, typer.Argument(metavar="ID", help="The intent's id, or its request id.")],
    session: Session,
) -> None:
    """Show how far a cross-chain swap has come, and where its money is."""
    if not is_operation_id(key):
        key = session.client.get_operation(request_id=key).operation.operation_id
    session.show(session.client.get_cross_chain_intent_status(intent_id=key.strip()), _print_status)


def _print_intent(reply: pb.SubmitCrossChainIntentResponse) -> None:
    waiting = reply.status == ops.OPERATION_STATUS_AWAITING_APPROVAL
    stopped, far = reply.status == ops.OPERATION_STATUS_PARTIAL, f" on {reply.destination_chain}"
    print_fields(
        [
            ("Status", outcome_text(reply.status)),
            ("Detail", reply.message),
            ("Would pay" if waiting else "Pay", f"{amount_text(reply.token_in)} on {reply.source_chain}"),
            ("Receive", "" if stopped else amount_text(reply.token_out) + far),
            ("At least", "" if stopped else f"{reply.minimum_received} {symbol_text(reply.token_out)}"),
            ("Recipient", reply.recipient),
            ("Through", _PATH_NAMES.get(reply.path, "")),
            ("Other paths", reply.path_note),
            ("Funds", funds_text(reply.funds)),
            ("Fill deadline", time_text(reply.fill_deadline) if reply.origin_tx_hash else ""),
            ("Checks passed", checks_text(reply.safety_checks)),
            ("Transaction", reply.tracking_url or reply.origin_tx_hash),
            ("Approval", reply.approval_id),
            ("Intent", reply.intent_id),
        ]
    )


def _print_status(reply: pb.GetCrossChainIntentStatusResponse) -> None:
    status = pb.IntentStatus.Name(reply.status).removeprefix("INTENT_STATUS_").lower()
    if (
        reply.status == pb.INTENT_STATUS_FAILED
        or reply.operation_status == ops.OPERATION_STATUS_AWAITING_APPROVAL
    ):
        status += f" ({status_text(reply.operation_status)})"
    filled = reply.status == pb.INTENT_STATUS_FILLED
    print_fields(
        [
            ("Status", status),
            ("Detail", reply.message),
            ("Error", reply.error_code),
            ("Pay", reply.token_in.amount and f"{amount_text(reply.token_in)} on {reply.source_chain}"),
            ("Received", f"{amount_text(reply.token_out)} on {reply.destination_chain}" if filled else ""),
            ("Recipient", reply.recipient),
            ("Through", _PATH_NAMES.get(reply.path, "")),
            ("Funds", funds_text(reply.funds)),
            ("Refund to", funds_text(reply.refund)),
            ("Refunded in", reply.refund_tx_hash),
            ("Fill deadline", time_text(reply.fill_deadline) if reply.origin_tx_hash else ""),
            *step_fields(reply.steps, with_chain=True),
            ("Explorer", reply.explorer_url),
            ("Deposit id", reply.deposit_id),
            ("Intent", reply.intent_id),
        ]
    )


def register(app: typer.Typer) -> None:
    app.command(context_settings=TAKES_AMOUNT)(intent)
    app.command("intent-status")(intent_status)
