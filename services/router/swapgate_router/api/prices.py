"""GetPrices."""

import asyncio
from collections.abc import Sequence

from swapgate.core.amounts import format_price
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import printable
from swapgate.core.tokens import Token
from swapgate.runtime.messages import token_message
from swapgate.v1 import portfolio_pb2 as pb
from swapgate_router.chains.adapter import ChainAdapter
from swapgate_router.router import Router
from swapgate_router.routing.discovery_link import UsdPrice
from swapgate_router.routing.route import AnyChain
from swapgate_router.routing.token_names import lookalike_warnings

NO_PRICE = "No pool with enough liquidity leads to a stablecoin."

_MAX_TOKENS = 50
_LONGEST_QUERY = 100
_PATIENCE_SECONDS = 10


async def get_prices(router: Router, request: pb.GetPricesRequest) -> pb.GetPricesResponse:
    adapter = router.chain(request.chain)
    if not 0 < len(request.tokens) <= _MAX_TOKENS:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"tokens: give 1 to {_MAX_TOKENS}.")

    async def resolve(query: str) -> Token | SwapgateError:
        try:
            return await router.quoter.resolve(adapter.chain, query)
        except SwapgateError as error:
            return error

    found = await asyncio.gather(*map(resolve, request.tokens))
    tokens = list(dict.fromkeys(each for each in found if isinstance(each, Token)))
    prices: dict[Token, UsdPrice | None] = {}
    lack = SwapgateError(Code.POOL_NOT_FOUND, NO_PRICE)
    try:
        prices = await prices_in_time(adapter, tokens)
    except SwapgateError as error:
        lack = error
    reply = pb.GetPricesResponse(chain=adapter.chain.name, warnings=lookalike_warnings(tokens))
    for query, each in zip(request.tokens, found, strict=True):
        row = reply.prices.add(query=printable(query, _LONGEST_QUERY))
        if isinstance(each, Token):
            row.token.CopyFrom(token_message(each))
            if price := prices.get(each):
                row.MergeFrom(pb.TokenPrice(price_usd=format_price(price.usd), age_seconds=price.age_seconds))
                continue
        failure = lack if isinstance(each, Token) else each
        row.error_code, row.error_message = failure.code.name, failure.message
    return reply


async def prices_in_time(
    adapter: ChainAdapter[AnyChain], tokens: Sequence[Token]
) -> dict[Token, UsdPrice | None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return dict(zip(tokens, await adapter.aged_prices(tokens) if tokens else [], strict=True))
    except TimeoutError:
        message = f"Discovery gave no prices in {_PATIENCE_SECONDS} s."
        raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message) from None
