"""Turns the Hedera ids in a chain's table into addresses, and refuses what its kind of chain lacks.

Every function raises ValueError with the key and the cause.
"""

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.core.hedera import EntityId, entity_at, is_entity_id, long_zero, read_entity_id
from swapgate.core.hedera_chains import HederaChain
from swapgate_signer.keys.wallet import stated_account
from swapgate_signer.policy.file import ChainTable, ExchangeRateSource, Feed, Source, TokenTable, Twap

_EVM_ONLY = ("rpc_urls", "hooks", "fee_recipients")
_HEDERA_ONLY = ("mirror_urls",)


def place_name(chain: Chain | HederaChain, address: Address) -> str:
    """As people write it on this chain."""
    return (entity_at(address) if isinstance(chain, HederaChain) else None) or checksummed(address)


def resolve(key: str, chain: Chain | HederaChain, table: ChainTable) -> ChainTable:
    hedera = isinstance(chain, HederaChain)
    for name in _EVM_ONLY if hedera else _HEDERA_ONLY:
        if getattr(table, name):
            raise ValueError(f"{key}.{name}: this key is only for {'EVM chains' if hedera else 'Hedera'}")
    tokens: dict[Address, TokenTable] = {}
    for text, entry in table.tokens.items():
        address = _entity(f"{key}.tokens", chain, text)
        where = f"{key}.tokens.{place_name(chain, address)}"
        if address in tokens:
            raise ValueError(f"{where}: this token stands twice")
        is_coin = address == chain.wrapped_native.address
        tokens[address] = entry.model_copy(
            update={"price": _source(f"{where}.price", chain, entry.price, is_coin)}
        )
    changes = {
        "tokens": tokens,
        "native_price": _source(f"{key}.native_price", chain, table.native_price, True),
        "payees": {
            name: payee.model_copy(update={"address": _entity(f"{key}.payees", chain, payee.address)})
            for name, payee in table.payees.items()
        },
        "spenders": tuple(_entity(f"{key}.spenders", chain, text) for text in table.spenders),
    }
    return table.model_copy(update=changes)


def recipients(key: str, chain: Chain | HederaChain, table: ChainTable) -> dict[Address, EntityId | None]:
    """Each listed recipient's address in calls, with its account id where the policy gives one."""
    where = f"{key}.recipients"
    found: dict[Address, EntityId | None] = {}
    for entry in table.recipients:
        if entry.id is not None:
            account_id = _id(where, chain, entry.id)
            try:
                found[stated_account(account_id, entry.address or long_zero(account_id)).address] = account_id
            except ValueError as error:
                raise ValueError(f"{where}: {error}") from None
        elif entry.address is not None:
            found.setdefault(entry.address, None)
        else:
            raise ValueError(f"{where}: an entry needs an address or an id")
    return found


def _source(where: str, chain: Chain | HederaChain, source: Source | None, is_coin: bool) -> Source | None:
    if isinstance(source, ExchangeRateSource) and not (is_coin and isinstance(chain, HederaChain)):
        raise ValueError(f"{where}: exchange_rate prices only HBAR")
    if isinstance(source, Twap) and source.source == "v1_twap" and not isinstance(chain, HederaChain):
        raise ValueError(f"{where}: v1_twap is only for Hedera")
    if isinstance(source, Feed | Twap) and source.quote is not None:
        return source.model_copy(update={"quote": _entity(f"{where}.quote", chain, source.quote)})
    return source


def _entity(where: str, chain: Chain | HederaChain, text: Address) -> Address:
    if is_entity_id(text):
        return long_zero(_id(where, chain, text))
    if isinstance(chain, HederaChain) and text != NATIVE and not entity_at(text):
        raise ValueError(f"{where}: write the Hedera id of {checksummed(text)}")
    return text


def _id(where: str, chain: Chain | HederaChain, text: str) -> EntityId:
    if not isinstance(chain, HederaChain):
        raise ValueError(f"{where}: {chain.name} has no Hedera ids, so write an address")
    try:
        return read_entity_id(text, bytes.fromhex(chain.ledger_id))
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
