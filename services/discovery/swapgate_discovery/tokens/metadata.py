"""What a token says of itself."""

import asyncio
import re
from abc import ABC, abstractmethod
from typing import TypeVar

from swapgate.core.addresses import Address, checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.jsonrpc import NodeError
from swapgate.nodes.memo import Memo
from swapgate.protocols import token_metadata
from swapgate.protocols.abi import Read
from swapgate_discovery.cache import Cache
from swapgate_discovery.tokens.names import MAX_DECIMALS, clean_token

T = TypeVar("T")

# Ample for a proxy. It stops an endless loop, and no answer that it pays for is over 400 KB.
_GAS = 300_000
_FRESH_SECONDS = 86_400
_IN_MEMORY = 4096
_CONTRACT_FAILED = re.compile(r"out ?of ?gas|invalid ?(fe)?(opcode|jump)|stack|overflow|evm error", re.I)


class MetadataReader(ABC):
    """Reads tokens' symbols, names and decimals from the chain, and caches them."""

    def __init__(self, chain_id: int, cache: Cache) -> None:
        self._chain_id = chain_id
        self._cache = cache
        self._memo: Memo[Token] = Memo(_IN_MEMORY, _FRESH_SECONDS)

    async def token(self, address: Address) -> Token:
        """The token, marked unlisted. Raises TOKEN_NOT_FOUND for what cannot be traded as one."""
        return await self._memo.get(address, lambda: self._fetch(address))

    async def _fetch(self, address: Address) -> Token:
        key = f"token/{self._chain_id}/{address}"
        if (note := await self._cache.note(key)) and note.age < _FRESH_SECONDS:
            return clean_token(address, **note.value, listed=False)
        token = await self._read(address)
        if token.decimals > MAX_DECIMALS:
            shown = token.hedera_id or checksummed(address)
            message = f"{shown} claims more than {MAX_DECIMALS} decimals, so no amount of it can be written."
            raise SwapgateError(Code.TOKEN_NOT_FOUND, message)
        value = {"symbol": token.symbol, "name": token.name, "decimals": token.decimals}
        await self._cache.put({key: value | ({"hedera_id": token.hedera_id} if token.hedera_id else {})})
        return token

    @abstractmethod
    async def _read(self, address: Address) -> Token:
        """From the chain, cleaned."""


class Erc20Metadata(MetadataReader):
    """Reads an ERC-20's metadata from its contract."""

    def __init__(self, node: EvmNode, cache: Cache) -> None:
        super().__init__(node.chain.chain_id, cache)
        self._node = node

    async def _read(self, address: Address) -> Token:
        # Apart, so that one hostile function cannot use up the gas of the others.
        decimals, symbol, name = await asyncio.gather(
            self._ask(token_metadata.decimals(address)),
            self._ask(token_metadata.symbol(address)),
            self._ask(token_metadata.name(address)),
        )
        if decimals is None:
            where = f"{checksummed(address)} on {self._node.chain.name}"
            message = f"{where} is no ERC-20 token: it tells no decimals. Check the address and the chain."
            raise SwapgateError(Code.TOKEN_NOT_FOUND, message)
        return clean_token(address, symbol or "", name or "", decimals, listed=False)

    async def _ask(self, read: Read[T]) -> T | None:
        """None is the contract's failure. The node's own is raised, so that it is never cached."""
        try:
            return await self._node.read(read, gas=_GAS)
        except NodeError as error:
            if error.reverted or _CONTRACT_FAILED.search(error.reason):
                return None
            raise
