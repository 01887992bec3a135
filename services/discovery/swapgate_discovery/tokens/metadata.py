"""What a token says of itself."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from swapgate.core.addresses import Address, checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.names import MAX_DECIMALS, clean_token
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.jsonrpc import NodeError
from swapgate.nodes.memo import Memo
from swapgate.protocols import multicall, token_metadata
from swapgate.protocols.abi import Read
from swapgate_discovery.cache import Cache

T = TypeVar("T")

# Ample for a proxy. It stops an endless loop, and no answer that it pays for is over 400 KB.
_GAS = 300_000
_GAS_A_TOKEN_TOGETHER = 60_000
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

    async def prepare(self, addresses: Collection[Address]) -> None:
        """Read together what `token` would otherwise read one by one."""
        keys = {self._key(address): address for address in addresses if not self._memo.peek(address)}
        notes = await self._cache.notes(keys) if keys else {}
        lacking = [each for key, each in keys.items() if key not in notes or notes[key].age >= _FRESH_SECONDS]
        if len(lacking) > 1:
            tokens = [t for t in (await self._read_together(lacking)).values() if t.decimals <= MAX_DECIMALS]
            await self._keep(tokens)
            for token in tokens:
                self._memo.put(token.address, token)

    async def _fetch(self, address: Address) -> Token:
        if (note := await self._cache.note(self._key(address))) and note.age < _FRESH_SECONDS:
            return clean_token(address, **note.value, listed=False)
        token = (await self._read_together([address])).get(address) or await self._read(address)
        if token.decimals > MAX_DECIMALS:
            shown = token.hedera_id or checksummed(address)
            message = f"{shown} claims more than {MAX_DECIMALS} decimals, so no amount of it can be written."
            raise SwapgateError(Code.TOKEN_NOT_FOUND, message)
        await self._keep([token])
        return token

    async def _keep(self, tokens: Sequence[Token]) -> None:
        notes = {}
        for token in tokens:
            value = {"symbol": token.symbol, "name": token.name, "decimals": token.decimals}
            notes[self._key(token.address)] = value | (
                {"hedera_id": token.hedera_id} if token.hedera_id else {}
            )
        await self._cache.put(notes)

    def _key(self, address: Address) -> str:
        return f"token/{self._chain_id}/{address}"

    async def _read_together(self, addresses: Sequence[Address]) -> Mapping[Address, Token]:
        """Those that one request can tell, where the chain has such a request."""
        return {}

    @abstractmethod
    async def _read(self, address: Address) -> Token:
        """From the chain, cleaned."""


class Erc20Metadata(MetadataReader):
    """Reads an ERC-20's metadata from its contract."""

    def __init__(self, node: EvmNode, cache: Cache) -> None:
        super().__init__(node.chain.chain_id, cache)
        self._node = node

    async def _read_together(self, addresses: Sequence[Address]) -> Mapping[Address, Token]:
        """A token with a call that fails is left out, since another's may have used up the gas."""
        kinds = (token_metadata.decimals, token_metadata.symbol, token_metadata.name)
        reads: list[Read[Any]] = [kind(address) for address in addresses for kind in kinds]
        batch, found = multicall.aggregate(self._node.chain.contracts.multicall3, reads), {}
        with suppress(NodeError):
            answers = await self._node.read(batch, gas=_GAS + _GAS_A_TOKEN_TOGETHER * len(addresses))
            for i, address in enumerate(addresses):
                if None not in (own := answers[3 * i : 3 * i + 3]):
                    found[address] = clean_token(address, own[1], own[2], own[0], listed=False)
        return found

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
