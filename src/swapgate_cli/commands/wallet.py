"""The wallet's commands: balances, limits, allowance, approve, permit, batch-permit and claim."""

from typing import Annotated

import typer

from swapgate.client.generated.types import PermitAmount
from swapgate.v1 import wallet_pb2 as pb
from swapgate_cli.options import TAKES_AMOUNT, whole_number
from swapgate_cli.output import print_fields, print_table, say
from swapgate_cli.records import status_text, time_text, usd_text
from swapgate_cli.session import OnChain, OnWallet, Writing, command
from swapgate_cli.trades import amount_text, symbol_text

Token = Annotated[str, typer.Argument(metavar="TOKEN", help="A symbol, name, address or Hedera id.")]
Spender = Annotated[
    str, typer.Option(help="An address, a Hedera id, `permit2`, `router` or `v1-router`.", show_default=False)
]
Expiration = Annotated[int | None, whole_number("Default: 1800.")]


@command
def balances(
    session: OnWallet,
    tokens: Annotated[list[str] | None, typer.Argument(help="Default: the usual ones that are held.")] = None,
) -> None:
    """Show what a wallet holds."""
    reply = session.client.get_balances(chain=session.chain, wallet=session.wallet, tokens=tokens or ())
    session.show(reply, _print_balances)


@command
def limits(session: OnWallet) -> None:
    """Show the policy's limits and payees, and what is left of each."""
    is_known = session.given_chain or session.settings.default_chain or len(session.chains) == 1
    chain = session.chain if is_known else ""
    session.show(session.client.get_limits(chain=chain, wallet=session.wallet), _print_limits)


@command
def allowance(
    token: Token,
    session: OnChain,
    spender: Spender = "",
    owner: Annotated[str, typer.Option(help="Default: the only wallet.", show_default=False)] = "",
) -> None:
    """Show a token's allowance to Permit2 or another spender, and Permit2's to the router."""
    reply = session.client.check_allowance(token=token, chain=session.chain, spender=spender, owner=owner)
    session.show(reply, _print_allowance)


@command
def approve(
    token: Token,
    session: Writing,
    amount: Annotated[str, typer.Argument(help="0 revokes. `unlimited` is for Permit2 only.")] = "unlimited",
    spender: Spender = "",
) -> None:
    """Set or revoke a token's allowance, by default to Permit2 or SaucerSwap. Swaps do this by themselves."""
    if not amount.strip():  # an unset shell variable, which the router would read as unlimited
        raise typer.BadParameter("it is empty. Give a number, or `unlimited`.", param_hint="AMOUNT")
    reply = session.client.approve_token(token=token, amount=amount, spender=spender, **session.fields)
    session.show(reply, _print_approval)


@command
def permit(
    token: Token,
    amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="In display units.")],
    session: Writing,
    spender: Spender = "",
    expiration_seconds: Expiration = None,
) -> None:
    """Sign a Permit2 allowance, by default to the router. Nothing is sent."""
    reply = session.client.sign_permit2(
        token=token, amount=amount, spender=spender, expiration_seconds=expiration_seconds, **session.fields
    )
    session.show(reply, _print_permit)


@command
def batch_permit(
    amounts: Annotated[list[str], typer.Argument(metavar="TOKEN=AMOUNT...", help="Such as USDC=500 WETH=1.")],
    session: Writing,
    spender: Spender = "",
    expiration_seconds: Expiration = None,
) -> None:
    """Sign Permit2 allowances for several tokens at once. Nothing is sent."""
    if not all("=" in pair for pair in amounts):
        raise typer.BadParameter("write each as TOKEN=AMOUNT, such as USDC=500")
    tokens = [
        PermitAmount(token=token, amount=amount) for token, amount in (p.rsplit("=", 1) for p in amounts)
    ]
    reply = session.client.batch_permit2(
        tokens=tokens, spender=spender, expiration_seconds=expiration_seconds, **session.fields
    )
    session.show(reply, _print_permit)


@command
def claim(
    session: Writing,
    position_id: Annotated[str, typer.Argument(help="The NFT's number. Default: all V3 positions.")] = "",
    version: Annotated[str, typer.Option(help="v3 or v4.")] = "v3",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what has accrued.")] = False,
) -> None:
    """Collect the fees of liquidity positions."""
    reply = session.client.claim_lp_rewards(
        position_id=position_id, version=version, dry_run=dry_run, **session.fields
    )
    session.show(reply, _print_claim)


def _print_balances(reply: pb.GetBalancesResponse) -> None:
    say(f"{reply.account_id or reply.wallet} on {reply.chain}")
    rows = [(symbol_text(row.token), row.token.amount, usd_text(row.value_usd)) for row in reply.balances]
    total = ("Partial total" if reply.total_is_partial else "Total", "", usd_text(reply.total_usd))
    print_table(("Token", "Amount", "USD"), [*rows, total], ("Amount", "USD"))
    say(f"Block {reply.block_number}, {reply.block_age_seconds} s old")


def _print_limits(reply: pb.GetLimitsResponse) -> None:
    limits = {field.name: getattr(reply.limits, field.name) for field in reply.limits.DESCRIPTOR.fields}
    fields = (limits | {"bridges": ", ".join(reply.limits.bridges)}).items()
    tokens = ", ".join(map(symbol_text, reply.tokens))
    print_fields([("Wallet", reply.wallet), ("Paused", "yes" * reply.paused), *fields, ("Tokens", tokens)])
    say()
    rows = [(b.name, b.limit, b.used, b.remaining, b.unit) for b in reply.budgets]
    print_table(("Budget", "Limit", "Used", "Left", "Unit"), rows, ("Limit", "Used", "Left"))
    payees = [(p.name, p.account_id or p.address, p.day_usd, p.remaining_usd) for p in reply.payees]
    payees += [("(own wallet)", p.account_id or p.address, "", "") for p in reply.recipients]
    if payees:
        say()
        print_table(("Payee", "Account", "USD a day", "Left"), payees, ("USD a day", "Left"))


def _print_allowance(reply: pb.CheckAllowanceResponse) -> None:
    permit, symbol = reply.permit2, symbol_text(reply.token)
    second = "none" if permit.expired else f"{permit.amount_human} {symbol} until {time_text(permit.expiry)}"
    print_fields(
        [
            ("Owner", reply.owner),
            ("Spender", f"{reply.spender} {reply.spender_label}"),
            ("Allowance", f"{reply.allowance_human} {symbol}"),
            ("Associated", ("yes" if reply.associated else "no") * reply.HasField("associated")),
            ("Permit2 to router", second if reply.HasField("permit2") else ""),
        ]
    )


def _print_approval(reply: pb.ApproveTokenResponse) -> None:
    print_fields(
        [
            ("Status", status_text(reply.status)),
            ("Allowance", f"{reply.amount} {symbol_text(reply.token)}"),
            ("Spender", reply.spender),
            ("Transaction", reply.explorer_url or reply.tx_hash),
            ("Transaction id", reply.transaction_id),
            ("Operation", reply.operation_id),
        ]
    )


def _print_claim(reply: pb.ClaimLpRewardsResponse) -> None:
    if not reply.positions:
        say("No fees have accrued.")
        return
    rows = [
        (f"{p.version} #{p.position_id}", ", ".join(amount_text(t) for t in (p.token0, p.token1)))
        for p in reply.positions
    ]
    print_table(("Position", "Collected" if reply.tx_hash else "Accrued"), rows)
    print_fields([("Transaction", reply.explorer_url or reply.tx_hash)])


def _print_permit(reply: pb.SignPermit2Response | pb.BatchPermit2Response) -> None:
    tokens = reply.tokens if isinstance(reply, pb.BatchPermit2Response) else [reply]
    print_fields(
        [
            ("Status", status_text(reply.status)),
            *(
                ("Allowance", f"{each.amount} {symbol_text(each.token)}, nonce {each.nonce}")
                for each in tokens
            ),
            ("Spender", f"{reply.spender} {reply.spender_label}"),
            ("Until", time_text(reply.deadline)),
            ("Signature", reply.signature),
            ("Operation", reply.operation_id),
        ]
    )


def register(app: typer.Typer) -> None:
    for each in (balances, limits, allowance, batch_permit, claim):
        app.command()(each)
    for takes_amount in (approve, permit):
        app.command(context_settings=TAKES_AMOUNT)(takes_amount)
