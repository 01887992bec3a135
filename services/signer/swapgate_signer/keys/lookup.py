"""Finds the wallet that a request means."""

from collections.abc import Callable, Iterator, Sequence

from swapgate.core.addresses import is_address, parse_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import is_entity_id, parse_entity_id
from swapgate.core.text import quoted
from swapgate_signer.keys.wallet import KeyType, Wallet


def any_wallet(wallets: Sequence[Wallet], text: str) -> Wallet:
    return _choose(wallets, text, lambda _: True, "")


def evm_wallet(wallets: Sequence[Wallet], text: str) -> Wallet:
    lack = "an ECDSA key, which EVM chains need. Make one with `swapgate keys create`"
    return _choose(wallets, text, lambda wallet: wallet.key.type is KeyType.ECDSA, lack)


def hedera_wallet(wallets: Sequence[Wallet], text: str, network: str) -> Wallet:
    lack = f"an account on {network}. Add it with `swapgate keys link --chain {network}`"
    return _choose(wallets, text, lambda wallet: network in wallet.accounts, lack)


def _choose(wallets: Sequence[Wallet], text: str, fits: Callable[[Wallet], bool], lack: str) -> Wallet:
    """By name, address or account id; with none given, the only one that fits."""
    wanted = text.strip().lower()
    if is_address(text):
        wanted = parse_address(text, "wallet")
    elif is_entity_id(text):
        wanted = parse_entity_id(text, "wallet")
    named = [wallet for wallet in wallets if not wanted or wanted in _names(wallet)]
    if len(found := list(filter(fits, named))) == 1:
        return found[0]
    if not wallets:
        message = "The signer has no key. Make one with `swapgate keys create`, then restart it."
    elif not named:
        shown = quoted(text) if len(wanted) < 64 else "so named"  # it may be a key
        message = f"wallet: there is no wallet {shown}. The wallets are {_listed(wallets)}."
    elif not found:
        who = f"{named[0].name} lacks" if len(named) == 1 else "none has"
        message = f"wallet: {who} {lack}, then restart the signer."
    else:
        message = f"wallet: name one of {_listed(found)}."
    raise SwapgateError(Code.INVALID_ARGUMENT, message)


def _names(wallet: Wallet) -> Iterator[str]:
    yield from (wallet.name, wallet.address)
    for account in wallet.accounts.values():
        yield from (account.id, account.address)


def _listed(wallets: Sequence[Wallet]) -> str:
    return ", ".join(wallet.name for wallet in wallets)
