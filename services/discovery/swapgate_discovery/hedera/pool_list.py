"""The replies of SaucerSwap's `/v2/pools` and of V1's `/pools`. Malformed rows are left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, TypeVar

import structlog
from pydantic import BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import from_json

from swapgate.core.addresses import Address
from swapgate.core.hedera import EntityIdField, long_zero
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.names import MAX_DECIMALS, clean_token
from swapgate.core.tokens import Token
from swapgate.protocols.pools import V2_FEE, Pool
from swapgate_discovery.hedera.market import HederaPool, unwrapped

log = structlog.get_logger()

_LEAST_USD_A_SIDE = 100


@dataclass(frozen=True, slots=True, eq=False)
class PoolList:
    """What one reply of SaucerSwap's API adds to the chain's facts.

    A token may come under several names. `prices` are USD for one base unit. Only V1's list has `pairs`,
    whose addresses are their ids in long-zero form. `deep_pairs` are the tokens of those that are worth a
    route, deepest first.
    """

    tokens: Sequence[Token]
    prices: Mapping[Address, Fraction]
    pairs: Sequence[HederaPool] = ()
    deep_pairs: Sequence[tuple[Address, Address]] = ()


def _or_unpriced(value: object, read: ValidatorFunctionWrapHandler) -> Any:
    try:
        return read(value)
    except ValidationError:
        return None


class _Token(BaseModel):
    """A token as SaucerSwap's API gives it."""

    id: EntityIdField
    symbol: str | None = None
    name: str | None = None
    decimals: int = Field(ge=0, le=MAX_DECIMALS)
    price: Annotated[float | None, Field(gt=1e-30, lt=1e15), WrapValidator(_or_unpriced)] = Field(
        None, alias="priceUsd"
    )


class _Row(BaseModel):
    """A pool as SaucerSwap's API gives it."""

    id: EntityIdField = Field(alias="contractId")
    token_a: _Token = Field(alias="tokenA")
    token_b: _Token = Field(alias="tokenB")


class _V2Row(_Row):
    """A V2 pool, whose state is read from the chain instead."""

    fee: int


class _V1Row(_Row):
    """A V1 pair."""

    reserve_a: int = Field(alias="tokenReserveA", ge=0, lt=2**112)
    reserve_b: int = Field(alias="tokenReserveB", ge=0, lt=2**112)


R = TypeVar("R", bound=_Row)


def parse_pool_list(data: bytes, chain: HederaChain, version: int) -> PoolList:
    """Raises ValueError, whose text completes "The API…" and repeats nothing of the reply.

    A row that is no pool of this version is skipped: strangers make tokens, and one must not stop all lists.
    """
    pairs = _rows(data, _V1Row, version) if version == 1 else []
    rows: Sequence[_Row] = pairs or _rows(data, _V2Row, version)
    described = [(unwrapped(chain, long_zero(t.id)), t) for row in rows for t in (row.token_a, row.token_b)]
    distinct = {(address, token.symbol, token.name): token for address, token in described}
    prices = {a: Fraction(str(t.price)) / 10**t.decimals for a, t in dict(described).items() if t.price}
    tokens, pools = [_token(key[0], token) for key, token in distinct.items()], [*map(_pair, pairs)]
    depths = {
        each.pair: min(
            n * prices.get(unwrapped(chain, t), 0) for t, n in zip(each.pair, each.amounts, strict=True)
        )
        for each in pools
    }
    deep = sorted(
        (pair for pair in depths if depths[pair] >= _LEAST_USD_A_SIDE), key=lambda pair: -depths[pair]
    )
    return PoolList(tokens, prices, pools, deep)


def _rows(data: bytes, kind: type[R], version: int) -> list[R]:
    try:
        document = from_json(data)
    except ValueError:
        raise ValueError("sent something that is not JSON") from None
    rows: dict[str, R] = {}
    for entry in document if isinstance(document, list) else ():
        try:
            row = kind.model_validate(entry)
        except ValidationError:
            continue
        if row.token_a.id != row.token_b.id:
            rows.setdefault(row.id, row)
    if not rows:
        raise ValueError(f"sent no V{version} pool")
    if len(rows) < len(document):
        log.info("rows of the pool list skipped", skipped=len(document) - len(rows), kept=len(rows))
    return list(rows.values())


def _token(address: Address, token: _Token) -> Token:
    symbol, name = token.symbol or "", token.name or ""
    return clean_token(address, symbol, name, token.decimals, listed=True, hedera_id=token.id)


def _pair(row: _V1Row) -> HederaPool:
    sides = [(long_zero(row.token_a.id), row.reserve_a), (long_zero(row.token_b.id), row.reserve_b)]
    (token0, amount0), (token1, amount1) = sorted(sides)
    price = Fraction(amount1, amount0) if amount0 else Fraction(0)
    return HederaPool(Pool(long_zero(row.id), 2, token0, token1, V2_FEE), (amount0, amount1), price)
