"""Ties a key to its Hedera account. The mirror node proposes; only what can be checked is believed."""

from swapgate.core.addresses import Address, checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId, long_zero
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Account
from swapgate_signer.keys.wallet import HederaAccount, evm_address


async def find_account(mirror: MirrorNode, public_key: bytes, account_id: EntityId | None) -> HederaAccount:
    """With no id, the account whose alias is the ECDSA key's own address.

    Anyone can make an account with another's public key, so a search by key would prove nothing.
    """
    network, own = mirror.chain.name, _own_address(public_key)
    if not (wanted := account_id or own):
        raise _invalid("Name the key's account with --account.")
    found = await mirror.account(wanted)
    if found is None or found.deleted:
        advice = "Check the id and the network." if account_id else "Sending HBAR to that address makes one."
        shown = account_id or checksummed(Address(wanted))
        raise SwapgateError(Code.NOT_FOUND, f"There is no account {shown} on {network}. {advice}")
    if problem := key_problem(found, public_key):
        raise _invalid(f"{found.id} on {network} {problem}.")
    account = HederaAccount(account_id or found.id, found.address)
    # Swaps pay to this address, so a mirror node must not be able to name one of its own.
    if account.address not in (own, long_zero(account.id)):
        raise _invalid(
            f"The mirror node gives {found.id} the alias {checksummed(found.address)}, which is not this "
            "key's, as after a change of keys. If a second source agrees, state it with --address."
        )
    return account


def key_problem(account: Account, public_key: bytes) -> str:
    """Why this key cannot sign for the account, to follow its id; empty if it can."""
    if account.public_key == public_key:
        return ""
    if not account.key_type and account.address == _own_address(public_key):
        return ""  # a hollow account takes the key of its alias with its first signature
    if account.key_type == "ProtobufEncoded":
        return "has several keys, or a contract's, and the signer signs with one"
    return "has another key. Check the id, the network and the key's type"


def _own_address(public_key: bytes) -> Address | None:
    return evm_address(public_key) if len(public_key) == 33 else None


def _invalid(message: str) -> SwapgateError:
    return SwapgateError(Code.INVALID_ARGUMENT, message)
