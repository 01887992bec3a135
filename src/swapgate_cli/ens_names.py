"""Resolves an ENS name through web3, asking only the owner's Ethereum node."""

from typing import Any

from ens import AsyncENS
from ens.exceptions import ENSException
from ens.utils import normalize_name
from eth_abi.exceptions import DecodingError
from web3.exceptions import Web3Exception
from web3.providers import AsyncBaseProvider
from web3.types import RPCEndpoint, RPCResponse

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.jsonrpc import NodeError

ENS_CHAIN_ID = 1

_OFFCHAIN_LOOKUP = bytes.fromhex("556f1830")  # EIP-3668
_EVM_COIN_TYPES = 0x80000000  # ENSIP-11
_DELEGATION = bytes.fromhex("ef0100")  # EIP-7702


class _NodeProvider(AsyncBaseProvider):
    """web3's way to our node client, which checks the chain's id and keeps URLs out of errors."""

    global_ccip_read_enabled = False  # it would fetch any URL that a name's owner chooses

    def __init__(self, node: EvmNode) -> None:
        super().__init__()
        self._node = node

    async def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        return {"jsonrpc": "2.0", "id": 1, "result": await self._node.ask(lambda it: it, method, *params)}


async def resolve(name: str, chain: Chain, ethereum: EvmNode) -> Address:
    """The name's address for `chain`, or else its Ethereum address if a key stands behind that.

    A contract's address on Ethereum may be nobody's, or somebody else's, on another chain.
    """
    names = AsyncENS(_NodeProvider(ethereum), middleware=())
    is_abroad = chain.chain_id != ENS_CHAIN_ID
    if is_abroad and (own := await _address(names, name, _EVM_COIN_TYPES | chain.chain_id)):
        return own
    if not (address := await _address(names, name, None)):
        raise _unresolved(name, "has no address")
    if is_abroad and (code := await ethereum.code(address)) and not code.startswith(_DELEGATION):
        raise _unresolved(name, f"names a contract on Ethereum, and no address for {chain.name}")
    return address


async def _address(names: AsyncENS, name: str, coin_type: int | None) -> Address | None:
    try:
        found = await names.address(normalize_name(name), coin_type)
    except NodeError as error:
        if error.data.startswith(_OFFCHAIN_LOOKUP):
            raise _unresolved(name, "is kept on a web server, which Swapgate does not ask") from None
        if not error.reverted:
            raise
        return None
    except (ENSException, Web3Exception, DecodingError, ValueError) as error:
        raise _unresolved(name, f"cannot be resolved ({type(error).__name__})") from None
    return Address(found.lower()) if found else None


def _unresolved(name: str, problem: str) -> SwapgateError:
    message = f"The ENS name {quoted(name)} {problem}. Ask the payee for its address, and give that."
    return SwapgateError(Code.INVALID_ARGUMENT, message)
