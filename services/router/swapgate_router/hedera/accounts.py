"""The accounts that a request names: a wallet of the signer's, or anyone's by id or address."""

from swapgate.core.addresses import NATIVE, Address, parse_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId, is_entity_id, long_zero
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Account
from swapgate_router.hedera.network import HederaClient
from swapgate_router.signer_client import Party, SignerClient, choose_wallet


async def wallet(signer: SignerClient, chain: HederaChain, text: str) -> Party:
    """The signer's own word, so that no mirror node can redirect the wallet's funds."""
    parties, labels = {}, {}
    for each in await signer.wallets():
        for account in each.hedera_accounts:
            if account.network == chain.name:
                party = Party(Address(account.address.lower()), EntityId(account.account_id))
                parties[each.name.lower()] = party
                labels[each.name.lower()] = party.id, party.address, long_zero(party.id), each.address.lower()
    if not parties:
        message = f"No key of the signer's has an account on {chain.name}. Link one with `swapgate init`."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    return parties[choose_wallet(chain.parse_id(text, "wallet") if is_entity_id(text) else text, labels)]


async def owner(signer: SignerClient, network: HederaClient, text: str, field: str) -> Party:
    """For reads, which need no key: any account, or else a wallet."""
    if is_entity_id(text) or text.strip().lower().startswith("0x"):
        return await anyone(network, text, field)
    return await wallet(signer, network.chain, text)


async def anyone(network: HederaClient, text: str, field: str) -> Party:
    is_address = text.strip().lower().startswith("0x")
    found = await existing(
        network.mirror,
        parse_address(text, field) if is_address else network.chain.parse_id(text, field),
        field,
    )
    return Party(found.address, found.id)


async def recipient(network: HederaClient, text: str) -> Party:
    chain = network.chain
    lost = {NATIVE, *map(long_zero, chain.contracts.model_dump(exclude_none=True).values())}
    named = long_zero(chain.parse_id(text, "recipient")) if is_entity_id(text) else text.strip().lower()
    if named in lost or long_zero((party := await anyone(network, text, "recipient")).id) in lost:
        message = "recipient: tokens sent to that address are lost. Leave it empty to pay the wallet."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    return party


async def existing(mirror: MirrorNode, account: EntityId | Address, field: str) -> Account:
    found = await mirror.account(account)
    if found is None or found.deleted:
        message = f"{field}: {mirror.chain.name} has no account {account}, or it is deleted."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    return found
