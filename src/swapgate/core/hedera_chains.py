"""A Hedera network: the registry's facts, with the owner's settings laid over them."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import name_in
from swapgate.core.fields import Folded, OneOrMore, SecretUrl, Section
from swapgate.core.hedera import (
    HBAR_DECIMALS,
    EntityId,
    EntityIdField,
    TransactionId,
    long_zero,
    parse_entity_id,
)
from swapgate.core.hedera_nodes import node_addresses
from swapgate.core.tokens import Token

HBAR = Token(NATIVE, "HBAR", HBAR_DECIMALS, "HBAR")


def hts_token(token_id: EntityId, symbol: str, decimals: int, name: str = "", listed: bool = True) -> Token:
    return Token(long_zero(token_id), symbol, decimals, name or symbol, listed, hedera_id=token_id)


def _node_entry(value: object) -> object:
    """Kept as text, since the owner confirms the settings by their digest."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else value
    if isinstance(text, str):
        node_addresses(text)
    return text


def _node_table(value: object) -> object:
    """An environment variable gives the table as `0.0.3=host:port,0.0.4=host:port`."""
    if isinstance(value, str):
        return dict(item.partition("=")[::2] for item in value.split(","))
    if isinstance(value, Mapping) and any(isinstance(item, Mapping) for item in value.values()):
        raise ValueError('put each node\'s id in quotes: "0.0.3" = "host:port"')
    return value


def _api_key(secret: SecretStr) -> SecretStr:
    key = secret.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError("must be the key alone, with no spaces or unusual characters")
    return SecretStr(key)


_OptionalId = Annotated[EntityIdField | None, BeforeValidator(lambda value: None if value == "" else value)]
"""TOML has no null, so an empty text takes away a contract that the registry names."""


class HederaBaseToken(Section):
    """A token that routes may pass through."""

    symbol: str
    name: str = ""
    id: EntityIdField
    decimals: int = Field(ge=0, le=77)
    stable: bool = False

    @property
    def address(self) -> Address:
        return long_zero(self.id)

    @cached_property
    def token(self) -> Token:
        return hts_token(self.id, self.symbol, self.decimals, self.name)


class HederaContracts(Section):
    """The ids of SaucerSwap's contracts. `factory` and `router` are V2's.

    `whbar` is the wrapping contract, which must never be given an allowance.
    """

    factory: EntityIdField
    router: EntityIdField
    quoter: EntityIdField
    whbar: EntityIdField
    tick_lens: _OptionalId = None
    v1_factory: _OptionalId = None
    v1_router: _OptionalId = None


class HederaChain(Section):
    """One `[chains.NAME]` table of a Hedera network. docs/configuration.md describes each key."""

    name: str
    chain_id: int = Field(gt=0, lt=2**63)
    aliases: tuple[Annotated[str, Folded], ...] = ()
    testnet: bool = False
    explorer: str = ""
    ledger_id: str = Field(pattern=r"^([0-9a-fA-F]{2})+$")
    base_tokens: tuple[HederaBaseToken, ...] = Field(min_length=1)  # the WHBAR token comes first
    contracts: HederaContracts
    fee_tiers: Annotated[tuple[Annotated[int, Field(gt=0, lt=10**6)], ...], OneOrMore] = Field(
        (500, 1500, 3000, 10000), min_length=1
    )

    mirror_urls: Annotated[tuple[SecretUrl, ...], OneOrMore] = Field(min_length=1)
    consensus_nodes: Annotated[  # none: those of the mirror node's address book
        dict[EntityIdField, Annotated[str, BeforeValidator(_node_entry)]], BeforeValidator(_node_table)
    ] = Field(default_factory=dict)
    nodes_per_transaction: int = Field(3, ge=1, le=10)
    sdk: Annotated[Literal["hiero", "jvm"], Folded] = "hiero"
    saucerswap_api_url: SecretUrl | None = None
    saucerswap_api_key: Annotated[SecretStr, AfterValidator(_api_key)] | None = None
    pools_cache_seconds: float = Field(30, gt=0)
    request_timeout_seconds: float = Field(10, gt=0)
    poll_seconds: float = Field(1, gt=0)
    max_mirror_lag_seconds: float = Field(60, ge=0)  # 0 for a network that stands still when idle

    @property
    def block_seconds(self) -> float:
        """A block is a record file, which the network closes about this often."""
        return 2

    @property
    def native(self) -> Token:
        return HBAR

    @property
    def wrapped_native(self) -> Token:
        """The WHBAR token, which stands for HBAR in pools and paths."""
        return self.base_tokens[0].token

    @property
    def router(self) -> Address:
        return long_zero(self.contracts.router)

    @property
    def quoter(self) -> Address:
        return long_zero(self.contracts.quoter)

    @property
    def factory(self) -> Address:
        return long_zero(self.contracts.factory)

    @property
    def tick_lens(self) -> Address | None:
        return long_zero(self.contracts.tick_lens) if self.contracts.tick_lens else None

    @property
    def v1_factory(self) -> Address | None:
        return long_zero(self.contracts.v1_factory) if self.contracts.v1_factory else None

    @property
    def v1_router(self) -> Address | None:
        return long_zero(self.contracts.v1_router) if self.contracts.v1_router else None

    def parse_id(self, text: str, field: str) -> EntityId:
        """Read the id in a request's `field`. A checksum must be this network's."""
        return parse_entity_id(text, field, bytes.fromhex(self.ledger_id))

    def transaction_url(self, transaction: TransactionId | str) -> str:
        """From a transaction id in either spelling, or a 0x hash."""
        if not (self.explorer and transaction):
            return ""
        text = str(transaction)
        path = text if text.startswith("0x") else TransactionId.parse(text).in_url
        return f"{self.explorer.rstrip('/')}/transaction/{path}"


@cache
def hedera_registry() -> Mapping[str, Mapping[str, Any]]:
    """The built-in Hedera networks by name."""
    return tomllib.loads(files(__package__).joinpath("hedera_registry.toml").read_text(encoding="utf-8"))


def companion_contracts(factory: object) -> dict[str, str | None]:
    """The optional contracts of the built-in deployment that has this V2 factory; of any other, none.

    An id means something else on each network, and the signer trusts whatever `v1_router` names.
    """
    deployments = (network["contracts"] for network in hedera_registry().values())
    known: Mapping[str, str] = next((each for each in deployments if each["factory"] == factory), {})
    return {key: known.get(key) for key in ("tick_lens", "v1_factory", "v1_router")}


def hedera_registry_name(text: str) -> str | None:
    """The built-in Hedera network that this name, alias or id means."""
    return name_in(hedera_registry(), text)
