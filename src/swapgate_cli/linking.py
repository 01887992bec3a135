"""Finds the Hedera account that `swapgate keys` is to store with a key."""

import asyncio

from swapgate.core.addresses import parse_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.settings import Settings
from swapgate.nodes.mirror_node import MirrorNode
from swapgate_cli.hedera_accounts import find_account
from swapgate_signer.keys.wallet import HederaAccount, stated_account


def find_link(
    settings: Settings, network: str, public_key: bytes, account: str, address: str
) -> tuple[str, HederaAccount]:
    """The network's name and the account, from the texts of --chain, --account and --address."""
    chain = _network(settings, network)
    account_id = chain.parse_id(account, "--account") if account else None
    if not address:
        return chain.name, asyncio.run(_ask(chain, public_key, account_id))
    if account_id is None:
        raise SwapgateError(Code.INVALID_ARGUMENT, "--address needs --account.")
    try:
        return chain.name, stated_account(account_id, parse_address(address, "--address"))
    except ValueError as error:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"--address: {error}.") from None


def _network(settings: Settings, text: str) -> HederaChain:
    if not text and len(settings.hedera) == 1:
        return next(iter(settings.hedera.values()))
    if text and isinstance(chain := settings.any_chain(text), HederaChain):
        return chain
    configured = ", ".join(settings.hedera) or "none; add [chains.hedera] to swapgate.toml"
    raise SwapgateError(
        Code.CHAIN_NOT_SUPPORTED, f"Name a Hedera network with --chain. Configured: {configured}."
    )


async def _ask(chain: HederaChain, public_key: bytes, account_id: EntityId | None) -> HederaAccount:
    async with MirrorNode(chain) as mirror:
        return await find_account(mirror, public_key, account_id)
