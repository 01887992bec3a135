"""Tells a revocation from its double: on an ERC-721, `approve(spender, 0)` gives away NFT number 0."""

import asyncio

from swapgate.core.addresses import Address, checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import erc20
from swapgate.protocols.abi import Function
from swapgate_signer.effects.model import Effects, Kind, Layer, not_allowed
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.prices.sources import Node
from swapgate_signer.signing.evaluation import DecodedPayload

_SUPPORTS_INTERFACE = Function("supportsInterface(bytes4)", "bool")
_ERC721 = bytes.fromhex("80ac58cd")
_WAIT_SECONDS = 8


async def screen(decoded: DecodedPayload, policy: ChainPolicy, node: Node) -> DecodedPayload:
    """Only an unlisted contract needs the node. Hedera keeps NFTs' allowances in a field that is refused."""
    effects = decoded.effects
    if isinstance(effects, Effects) and effects.kind is Kind.RECOVERY and isinstance(node, EvmNode):
        try:
            for grant in effects.allowances:
                if grant.layer is Layer.TOKEN and grant.token not in policy.listings:
                    await require_allowance(node, decoded.payload.owner, grant.token, grant.spender)
        except SwapgateError as refusal:
            return DecodedPayload(decoded.payload, refusal)
    return decoded


async def require_allowance(node: EvmNode, owner: Address, token: Address, spender: Address) -> None:
    name = checksummed(token)
    reads = [erc20.ALLOWANCE.read(token, owner, spender), _SUPPORTS_INTERFACE.read(token, _ERC721)]
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            allowance, is_nft = await node.read_many(reads)
    except (TimeoutError, SwapgateError):
        message = (
            f"The signer's {node.chain.name} node does not answer, and the policy does not list {name}, so "
            "the signer cannot tell that it is an ERC-20 token. Try again, or check the policy's rpc_urls."
        )
        raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message) from None
    if is_nft:
        raise not_allowed(f"{name} is an ERC-721, where approving 0 gives away the NFT of that number")
    if not allowance:
        raise not_allowed(f"the unlisted {name} shows no allowance to {checksummed(spender)} to revoke")
