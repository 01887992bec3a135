"""The tokens of a Hedera network: those of SaucerSwap's pools, and any fungible HTS token by id."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import entity_at, long_zero
from swapgate.core.names import clean_token
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.mirror_node import MirrorNode
from swapgate_discovery.cache import Cache
from swapgate_discovery.hedera.factories import Factories
from swapgate_discovery.hedera.index import HederaIndex
from swapgate_discovery.hedera.market import unwrapped
from swapgate_discovery.hedera.pools_api import PoolsApi
from swapgate_discovery.tokens.directory import TokenDirectory
from swapgate_discovery.tokens.index import MatchTier, TokenMatch
from swapgate_discovery.tokens.metadata import MetadataReader

_ALTERNATIVES = 5
_MOST_NAMED_POOLS = 200  # anyone can make one on the testnet, and each costs requests
_PERIODS_FOR_NAMES = 20
_INEXACT = (None, MatchTier.SUBSTRING)
_MEANT_AS_ID = re.compile(r"\d+\.\d+\.")


class HederaDirectory(TokenDirectory):
    """The token directory of a Hedera network."""

    _IDENTIFIER = "id"

    def __init__(self, mirror: MirrorNode, factories: Factories, api: PoolsApi, cache: Cache) -> None:
        self._chain = mirror.chain
        self._index = HederaIndex(mirror.chain)
        super().__init__(mirror.chain.name, self._index, _HtsMetadata(mirror, cache))
        self._factories = factories
        self._api = api
        self._own: dict[Address, Token | None] = {}  # as the mirror node describes them, if they are tokens
        self._undescribed: dict[Address, SwapgateError] = {}
        self._made_from: object = None

    @property
    def problems(self) -> list[SwapgateError]:
        unlisted = None if self._factories.is_listed or self._api.v2.last else self._factories.problem
        return [*filter(None, [unlisted]), *islice(self._undescribed.values(), 1)]

    @property
    def gaps(self) -> list[SwapgateError]:
        """Why tokens of the factory's pools are missing from the index."""
        gaps = [*islice(self._undescribed.values(), 1)]
        if len(self._factories.v2_pools) > _MOST_NAMED_POOLS:
            message = f"Only the tokens of V2's {_MOST_NAMED_POOLS} oldest pools are listed. Others go by id."
            gaps.append(SwapgateError(Code.TOKEN_NOT_FOUND, message))
        return gaps

    async def index(self, *, patient: bool = True) -> HederaIndex:
        """New pools are rare, so a name that resolves seldom costs a request."""
        seconds = self._chain.pools_cache_seconds * _PERIODS_FOR_NAMES if patient else math.inf
        return await self._updated(seconds)

    async def refreshed_index(self) -> HederaIndex:
        return await self._updated(self._chain.pools_cache_seconds)

    async def _updated(self, seconds: float) -> HederaIndex:
        factories, api = self._factories, self._api
        patient = seconds < math.inf
        since = time.monotonic() - (0 if patient and not factories.is_listed else seconds)
        await all_of(factories.list_v2(since), api.refresh(patient=patient))
        # A token keeps the API's name alone: its own as well could make another token's ambiguous.
        named = list(api.v2.last.tokens) if api.v2.last else []
        pools = islice(factories.v2_pools.values(), _MOST_NAMED_POOLS)
        pooled = dict.fromkeys(
            unwrapped(self._chain, t) for pool in pools for t in (pool.token0, pool.token1)
        )
        known = {*self._built_in.tokens, *(token.address for token in named)}
        others = [address for address in pooled if address not in known]
        self._undescribed = {a: error for a, error in self._undescribed.items() if a in others}
        skipped = () if patient else self._undescribed
        await all_of(*(self._describe(a) for a in others if a not in self._own and a not in skipped))
        own = [token for address in others if (token := self._own.get(address))]
        if self._made_from != (sources := (api.v2.last, api.v1.last, own)):
            self._index, self._made_from = HederaIndex(self._chain, [*named, *own], api.v1.last), sources
        return self._index

    async def _describe(self, address: Address) -> None:
        try:
            self._own[address] = replace(await self._metadata.token(address), listed=True)
        except SwapgateError as error:
            if error.code is not Code.TOKEN_NOT_FOUND:
                message = f"Token {entity_at(address)} is missing from the list. {error.message}"
                self._undescribed[address] = SwapgateError(error.code, message)
                return
            self._own[address] = None
        self._undescribed.pop(address, None)

    async def _match_text(self, query: str, allowed: Sequence[Token]) -> TokenMatch:
        """V1's tokens come after V2's and the policy's, so that they take no name from those."""
        if (match := await super()._match_text(query, allowed)).tier not in _INEXACT:
            return match
        if self._index is not (index := await self.refreshed_index()):
            match = await super()._match_text(query, allowed)
        wider = index.match_with_v1(query)
        is_better = match.tier is None or (match.tier in _INEXACT and wider.tier not in _INEXACT)
        return wider if is_better else match

    def _read_identifier(self, text: str, field: str) -> Address | None:
        if _MEANT_AS_ID.match(text):
            return unwrapped(self._chain, long_zero(self._chain.parse_id(text, field)))
        address = super()._read_identifier(text, field)
        return address and unwrapped(self._chain, address)

    async def _alternatives(self, address: Address) -> tuple[Token, ...]:
        """An id resembles nothing, so these are the base tokens and those of the oldest pools."""
        if address == long_zero(self._chain.contracts.whbar):
            return (self._built_in.tokens[NATIVE],)
        return tuple(islice(self._index.tokens.values(), _ALTERNATIVES))


class _HtsMetadata(MetadataReader):
    """Reads an HTS token's symbol, name and decimals from the mirror node."""

    def __init__(self, mirror: MirrorNode, cache: Cache) -> None:
        super().__init__(mirror.chain.chain_id, cache)
        self._mirror = mirror

    async def _read(self, address: Address) -> Token:
        chain, entity = self._mirror.chain, entity_at(address)
        if entity is None:
            problem = "is no HTS token's address, and SaucerSwap trades no other. Send the token's id."
        elif entity == chain.contracts.whbar:
            problem = "is the contract that wraps HBAR, not a token. Send HBAR."
        elif (info := await self._mirror.token(entity)) is None:
            problem = "is no token: it may be an account or a contract. Check the id and the network."
        elif not info.fungible:
            problem = "is a collection of NFTs, which cannot be swapped."
        elif info.deleted:
            problem = "is a token that its issuer has deleted."
        else:
            own = info.token
            return clean_token(address, own.symbol, own.name, own.decimals, listed=False, hedera_id=entity)
        message = f"{entity or checksummed(address)} on {chain.name} {problem}"
        raise SwapgateError(Code.TOKEN_NOT_FOUND, message)
