"""`swapgate order` and `swapgate order-status`."""

from typing import Annotated

import typer

from swapgate.core.errors import Code, SwapgateError
from swapgate.v1 import order_pb2 as pb
from swapgate.v1.operation_pb2 import OPERATION_STATUS_AWAITING_APPROVAL
from swapgate_cli.options import (
    TAKES_AMOUNT,
    MaxAmountIn,
    MinAmountOut,
    Slippage,
    TokenOut,
    TradeAmount,
    whole_number,
)
from swapgate_cli.output import print_fields
from swapgate_cli.records import is_operation_id, time_text
from swapgate_cli.session import OnChain, Writing, command
from swapgate_cli.trades import ORDER_NAMES, amount_text, checks_text, outcome_text, symbol_text

_TYPES = ", ".join(name.lower() for name in ORDER_NAMES)


@command
def order(
    amount: TradeAmount,
    token_in: Annotated[
        str, typer.Argument(metavar="TOKEN_IN", help="What to pay: any token, but not the native coin.")
    ],
    token_out: TokenOut,
    session: Writing,
    kind: Annotated[
        str, typer.Option("--type", metavar="TYPE", help=f"{_TYPES}. `dutch` is any Dutch auction on offer.")
    ] = "dutch",
    decay_start_seconds: Annotated[
        int | None, whole_number("When the output starts to fall. Default: 0.")
    ] = None,
    decay_end_seconds: Annotated[
        int | None, whole_number("When it reaches its minimum. Default: 300.")
    ] = None,
    slippage_bps: Slippage = None,
    min_amount_out: MinAmountOut = "",
    max_amount_in: MaxAmountIn = "",
) -> None:
    """Place a UniswapX order, and do not wait for its fill."""
    if (name := kind.strip().upper().replace("-", "_")) not in ORDER_NAMES:
        raise typer.BadParameter(f"choose one of: {_TYPES}", param_hint="--type")
    reply = session.client.submit_uniswapx_order(
        **session.fields,
        token_in=token_in,
        token_out=token_out,
        amount=amount,
        order_type=pb.OrderType.Value(f"ORDER_TYPE_{name}"),
        decay_start_seconds=decay_start_seconds,
        decay_end_seconds=decay_end_seconds,
        slippage_bps=slippage_bps,
        min_amount_out=min_amount_out,
        max_amount_in=max_amount_in,
    )
    session.show(reply, _print_order)


@command
def order_status(
    order_id: Annotated[
        str, typer.Argument(metavar="ORDER_ID", help="The order's hash, or its operation's id.")
    ],
    session: OnChain,
) -> None:
    """Show whether an order is open, filled or over."""
    if is_operation_id(order_id):
        operation = session.client.get_operation(operation_id=order_id).operation
        if not operation.order_id:
            message = f"That operation has signed no order. See `swapgate ops show {operation.operation_id}`."
            raise SwapgateError(Code.NOT_FOUND, message)
        order_id, session.given_chain = operation.order_id, operation.chain
    reply = session.client.get_uniswapx_order_status(order_id=order_id, chain=session.chain)
    session.show(reply, _print_status)


def _print_order(reply: pb.SubmitUniswapXOrderResponse) -> None:
    symbol, waiting = symbol_text(reply.token_out), reply.status == OPERATION_STATUS_AWAITING_APPROVAL
    print_fields(
        [
            ("Status", outcome_text(reply.status)),
            ("Type", _type_text(reply.order_type)),
            ("Would pay" if waiting else "Pay", amount_text(reply.token_in)),
            ("Starts at", f"{reply.start_amount} {symbol}" * (reply.start_amount != reply.end_amount)),
            ("At least", f"{reply.end_amount} {symbol}"),
            *(() if waiting else _times(reply)),  # they are set anew once it is approved
            ("Checks passed", checks_text(reply.safety_checks)),
            ("Order", reply.order_id),
            ("Listed at", reply.status_url),
            ("Approval", reply.approval_id),
            ("Operation", reply.operation_id),
        ]
    )


def _print_status(reply: pb.GetUniswapXOrderStatusResponse) -> None:
    paid, received = reply.amount_in, reply.amount_out
    print_fields(
        [
            (
                "Status",
                pb.OrderStatus.Name(reply.status).removeprefix("ORDER_STATUS_").lower().replace("_", " "),
            ),
            ("Type", _type_text(reply.order_type)),
            ("Paid", amount_text(paid)),
            ("Received", amount_text(received)),
            (
                "Price",
                reply.fill_price and f"{reply.fill_price} {symbol_text(received)} per {symbol_text(paid)}",
            ),
            ("Filled", f"{time_text(reply.filled_at)} by {reply.filler_address}" if reply.filled_at else ""),
            ("Transaction", reply.explorer_url or reply.fill_tx_hash),
            *_times(reply),
            ("Order", reply.order_id),
            ("Operation", reply.operation_id),
        ]
    )


def _type_text(order_type: pb.OrderType.ValueType) -> str:
    return ORDER_NAMES.get(pb.OrderType.Name(order_type).removeprefix("ORDER_TYPE_"), "")


def _times(
    reply: pb.SubmitUniswapXOrderResponse | pb.GetUniswapXOrderStatusResponse,
) -> list[tuple[str, str]]:
    start, end = reply.decay_start_time, reply.decay_end_time
    return [
        ("Decay", f"{time_text(start)} to {time_text(end)}" if end else ""),
        ("Deadline", time_text(reply.deadline)),
    ]


def register(app: typer.Typer) -> None:
    app.command(context_settings=TAKES_AMOUNT)(order)
    app.command("order-status")(order_status)
