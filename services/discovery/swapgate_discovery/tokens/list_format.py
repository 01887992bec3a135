"""The Token Lists format (tokenlists.org), of which only `tokens` matters here."""

import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import from_json

from swapgate.core.addresses import AddressField
from swapgate.core.errors import SwapgateError
from swapgate.core.tokens import Token
from swapgate.runtime.files import config_error, validate
from swapgate_discovery.tokens.names import MAX_DECIMALS, clean_token

MAX_LIST_BYTES = 20 << 20

Listing = Mapping[int, tuple[Token, ...]]
"""A list's tokens by chain id."""


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


class _AnyEntry(BaseModel):
    """A list's entry, read only as far as its chain."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    chain_id: Annotated[int, BeforeValidator(_not_a_flag)] = Field(alias="chainId")


class _Entry(_AnyEntry):
    """A list's entry for a configured chain."""

    address: AddressField
    symbol: str
    name: str | None = None
    decimals: Annotated[int, BeforeValidator(_not_a_flag)] = Field(ge=0, le=MAX_DECIMALS)


class _AnyChain(BaseModel):
    """A token list, before its entries are checked."""

    tokens: list[_AnyEntry]


class _OurChains(BaseModel):
    """A token list's entries for the configured chains."""

    tokens: dict[int, _Entry]


def too_large(source: str) -> SwapgateError:
    return config_error(source, f"is larger than {MAX_LIST_BYTES >> 20} MB.")


def parse_list(data: bytes, source: str, chain_ids: Collection[int]) -> Listing:
    """One bad entry spoils the list: to skip it would let its symbol mean another token.

    Entries of other chains are not checked. Uniswap's list has Solana's addresses, for one.
    """
    if len(data) > MAX_LIST_BYTES:
        raise too_large(source)
    try:
        # Unlike json.loads, this has a depth limit of its own, which no library can raise.
        document: Any = from_json(data.decode(json.detect_encoding(data)))
    except ValueError as error:
        raise config_error(source, f"is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise config_error(source, 'is no token list: it must be an object with a "tokens" array.')
    entries = validate(_AnyChain, document, source).tokens
    ours = {i: document["tokens"][i] for i, entry in enumerate(entries) if entry.chain_id in chain_ids}
    listing: dict[int, list[Token]] = {}
    for entry in validate(_OurChains, {"tokens": ours}, source).tokens.values():
        token = clean_token(entry.address, entry.symbol, entry.name or "", entry.decimals, listed=True)
        listing.setdefault(entry.chain_id, []).append(token)
    return {chain_id: tuple(tokens) for chain_id, tokens in listing.items()}
