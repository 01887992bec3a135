"""`swapgate portfolio` and `swapgate prices`."""

from typing import Annotated

import typer

from swapgate.core.tokens import marked
from swapgate.v1 import portfolio_pb2 as pb
from swapgate_cli.options import WalletName
from swapgate_cli.output import print_fields, print_table, say
from swapgate_cli.records import usd_text
from swapgate_cli.session import OnChain, Session, command
from swapgate_cli.trades import symbol_text

_FIGURES = ("Amount", "Price $", "Value $", "Cost $", "Unrealised $", "Realised $", "Amount of unknown cost")


@command
def portfolio(
    session: Session,
    wallet: WalletName = "",
    chain: Annotated[str, typer.Option(help="Only this chain. Default: all.", show_default=False)] = "",
) -> None:
    """Show a wallet's holdings on all chains, with their cost and the profit."""
    session.show(session.client.get_portfolio(wallet=wallet, only_chain=chain), _print_portfolio)


@command
def prices(
    tokens: Annotated[list[str], typer.Argument(help="Symbols, names, addresses or Hedera ids.")],
    session: OnChain,
) -> None:
    """Show tokens' USD prices, with their age. Exits with 1 if a token has none."""
    reply = session.client.get_prices(chain=session.chain, tokens=tokens)
    session.show(reply, _print_prices)
    if any(each.error_code for each in reply.prices):
        raise typer.Exit(1)


def _print_portfolio(reply: pb.GetPortfolioResponse) -> None:
    rows = [
        (
            each.chain,
            symbol_text(each.token),
            (each.token.amount or "?")
            + (each.amount_in_bridge and f" + {each.amount_in_bridge} in a bridge"),
            each.price_usd,
            *map(_usd, (each.value_usd, each.cost_basis_usd, each.unrealised_usd, each.realised_usd)),
            each.amount_without_cost,
        )
        for each in reply.holdings
    ]
    print_table(("Chain", "Token", *_FIGURES), rows, _FIGURES)
    say()
    totals = (
        ("Value", reply.value_usd),
        ("Of unknown cost", reply.value_without_cost_usd),
        ("Paid to others", reply.paid_out_usd),
        ("Realised", reply.realised_usd),
        ("Unrealised", reply.unrealised_usd),
        ("Gas", reply.gas_usd),
        ("Profit after gas", reply.profit_usd),
    )
    print_fields((label, f"{usd_text(value)} USD" if value else "unknown") for label, value in totals)
    if reply.is_partial:
        say("These totals are partial.")


def _print_prices(reply: pb.GetPricesResponse) -> None:
    rows = [
        (
            marked(each.token.symbol, each.token.lookalike) or each.query,
            each.price_usd,
            f"{each.age_seconds} s" if each.HasField("age_seconds") else "",
            each.error_code and f"{each.error_code}: {each.error_message}",
        )
        for each in reply.prices
    ]
    print_table(("Token", "Price $", "Age", ""), rows, ("Price $", "Age"))


def _usd(value: str) -> str:
    return usd_text(value) or "?"


def register(app: typer.Typer) -> None:
    app.command()(portfolio)
    app.command()(prices)
