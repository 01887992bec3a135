"""The tokens of a Hedera network: those of SaucerSwap's pools, and any fungible HTS token by id."""

import re
from itertools import islice

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import entity_at, long_zero
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_node import MirrorNode
from swapgate_discovery.cache import Cache
from swapgate_discovery.hedera.market import unwrapped
from swapgate_discovery.hedera.sources import PoolSources
from swapgate_discovery.tokens.directory import TokenDirectory
from swapgate_discovery.tokens.index import TokenIndex
from swapgate_discovery.tokens.metadata import MetadataReader
from swapgate_discovery.tokens.names import clean_token

_ALTERNATIVES = 5
_MEANT_AS_ID = re.compile(r"\d+\.\d+\.")


class HederaDirectory(TokenDirectory):
    """The token directory of a Hedera network."""

    _IDENTIFIER = "id"

    def __init__(self, mirror: MirrorNode, sources: PoolSources, cache: Cache) -> None:
        super().__init__(mirror.chain.name, sources.built_in, _HtsMetadata(mirror, cache))
        self._chain = mirror.chain
        self._sources = sources

    @property
    def problems(self) -> list[SwapgateError]:
        problem = self._sources.problem
        return [problem] if problem and not self._sources.stale else []

    async def index(self, *, patient: bool = True) -> TokenIndex:
        listed = await self._sources.pool_list()
        return listed.index if listed else self._built_in

    def _read_identifier(self, text: str, field: str) -> Address | None:
        if _MEANT_AS_ID.match(text):
            return unwrapped(self._chain, long_zero(self._chain.parse_id(text, field)))
        address = super()._read_identifier(text, field)
        return address and unwrapped(self._chain, address)

    async def _alternatives(self, address: Address) -> tuple[Token, ...]:
        """An id resembles nothing, so these are the deepest tokens."""
        if address == long_zero(self._chain.contracts.whbar):
            return (self._built_in.tokens[NATIVE],)
        listed = await self._sources.pool_list()
        ranked = (each.token for each in listed.market.tokens.values()) if listed else None
        return tuple(islice(ranked or self._built_in.tokens.values(), _ALTERNATIVES))


class _HtsMetadata(MetadataReader):
    """Reads an HTS token's symbol, name and decimals from the mirror node."""

    def __init__(self, mirror: MirrorNode, cache: Cache) -> None:
        super().__init__(mirror.chain.chain_id, cache)
        self._mirror = mirror

    async def _read(self, address: Address) -> Token:
        chain, entity = self._mirror.chain, entity_at(address)
        if entity is None:
            problem = "is no HTS token's address, and SaucerSwap V2 trades no other. Send the token's id."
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
