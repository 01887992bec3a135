"""The owner's ways out on an EVM chain: a plain transfer, and a revocation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from swapgate.core.addresses import Address, checksummed, is_address, parse_address
from swapgate.core.amounts import format_amount, is_max, parse_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import erc20, multicall, permit2
from swapgate.protocols.abi import Call
from swapgate_signer.keys.wallet import Wallet
from swapgate_signer.owner.evm_transactions import NonceAndFees, OwnerTransaction, estimate_gas, require_held
from swapgate_signer.signing.revocations import require_allowance


async def find_token(node: EvmNode, listed: list[Token], text: str) -> Token:
    """Among the policy's tokens and the chain's base tokens by symbol, or any token by address."""
    chain = node.chain
    known = {token.address: token for token in (chain.native, *(b.token for b in chain.base_tokens), *listed)}
    if is_address(text):
        address = parse_address(text, "token")
        if address in known:
            return known[address]
        (decimals,) = await node.read_many([erc20.DECIMALS.read(address)])
        if decimals is None:
            raise SwapgateError(Code.TOKEN_NOT_FOUND, f"{checksummed(address)} is no token on {chain.name}.")
        return Token(address, checksummed(address), decimals, listed=False)
    return by_symbol(known.values(), text, "address")


def by_symbol(known: Iterable[Token], text: str, identifier: str) -> Token:
    found = [token for token in known if token.symbol.lower() == text.strip().lower()]
    if len(found) > 1:
        message = f"Several tokens have the symbol {quoted(text)}. Give the {identifier}."
        raise SwapgateError(Code.AMBIGUOUS_TOKEN, message, candidates=found)
    if not found:
        raise SwapgateError(
            Code.TOKEN_NOT_FOUND, f"No token in the policy has that symbol. Give its {identifier}."
        )
    return found[0]


async def prepare(
    node: EvmNode, terms: NonceAndFees, wallet: Wallet, token: Token, amount: str, recipient: Address
) -> tuple[OwnerTransaction, int]:
    """The transfer, and its amount in base units."""
    chain, owner = node.chain, wallet.address
    contracts = {address for _, address in chain.contracts if isinstance(address, str)}
    lost = {owner, token.address, *contracts, *chain.contracts.routers.values(), *chain.reactors.values()}
    lost |= {address for _, address in chain.open_intents or ()}
    if recipient in (*lost, chain.spoke_pool, chain.origin_settler) or int(recipient, 16) < 2**16:
        message = "recipient: that is the wallet, the token or a contract that would keep the funds."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    units = None if is_max(amount) else parse_amount(amount, token)
    (held,) = await node.read_many([multicall.balance(chain.contracts.multicall3, token.address, owner)])
    require_held(token, units or 1, held or 0, "the transfer")
    if token.is_native:
        gas = await estimate_gas(node, owner, Call(recipient, value=1))
        tx = terms.transaction(Call(recipient, value=units or 1), gas)
        units = units or max(held - terms.max_fee(tx), 1)
        tx = replace(tx, value=units)
    else:
        call = erc20.TRANSFER.call(token.address, recipient, units := units or held)
        tx = terms.transaction(call, await estimate_gas(node, owner, call))
    require_held(chain.native, terms.max_fee(tx) + tx.value, terms.coins, "the transfer with its fee")
    return OwnerTransaction(
        wallet, tx, terms.max_fee(tx), withdrawn(token, units, checksummed(recipient))
    ), units


async def prepare_revocation(
    node: EvmNode, terms: NonceAndFees, wallet: Wallet, token: Token, spender: Address, through_permit2: bool
) -> OwnerTransaction:
    require_not_native(token)
    if through_permit2:
        call = permit2.APPROVE.call(node.chain.contracts.permit2, token.address, spender, 0, 0)
    else:
        if not token.listed:
            await require_allowance(node, wallet.address, token.address, spender)
        call = erc20.APPROVE.call(token.address, spender, 0)
    tx = terms.transaction(call, await estimate_gas(node, wallet.address, call))
    require_held(node.chain.native, terms.max_fee(tx), terms.coins, "the fee")
    return OwnerTransaction(
        wallet, tx, terms.max_fee(tx), revoked(token, [checksummed(spender)], through_permit2)
    )


def require_not_native(token: Token) -> None:
    if token.is_native:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"token: {token.symbol} has no allowances.")


def withdrawn(token: Token, units: int, recipient: str) -> dict[str, Any]:
    return {
        "event": "withdrawn",
        "max_out": [{"token": checksummed(token.address), "amount_raw": str(units)}],
        "summary": f"Send {format_amount(units, token)} to {recipient}.",
    }


def revoked(token: Token, spenders: Sequence[str], through_permit2: bool = False) -> dict[str, Any]:
    layer = " through Permit2" if through_permit2 else ""
    return {
        "event": "revoked",
        "allowances": [
            {"token": checksummed(token.address), "amount_raw": "0", "spender": s} for s in spenders
        ],
        "summary": f"Stop {' and '.join(spenders)} from spending {token.symbol}{layer}.",
    }
