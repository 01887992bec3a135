"""Zero approvals of contracts that the policy does not list."""

import pytest

from swapgate.core.tokens import Token
from swapgate.protocols import erc20
from swapgate.v1.signer_admin_pb2 import PauseRequest, RevokeRequest
from swapgate_devnet.compiler import compile_solidity
from tests.harness.proxy import FaultProxy, RpcError
from tests.harness.signer_desk import STRANGER
from tests.harness.stack import refused

PAYLOAD = "SAFETY_PAYLOAD_NOT_ALLOWED"
NFTS = """pragma solidity 0.8.26;
contract Bare { function approve(address, uint256) external {} }
contract Hybrid is Bare {
    function decimals() external pure returns (uint8) { return 18; }
    function allowance(address, address) external pure returns (uint256) { return 1; }
    function supportsInterface(bytes4 id) external pure returns (bool) { return id == 0x80ac58cd; }
}"""


@pytest.mark.parametrize(("name", "cause"), [("Bare", "no allowance"), ("Hybrid", "ERC-721")])
def test_nft_number_0_is_not_given_away(desk, devnet, name, cause):
    nft = Token(devnet.deploy(compile_solidity(NFTS)[name]), name, 0)
    for spender in (STRANGER, desk.contracts.permit2):
        assert cause in desk.refuses(PAYLOAD, desk.approve(nft, spender, 0)).message
    with refused("TOKEN_NOT_FOUND" if name == "Bare" else PAYLOAD):
        desk.admin.Revoke(RevokeRequest(chain="devnet", token=nft.address))


def test_an_unlisted_tokens_allowance_is_revoked_while_paused(desk, devnet):
    desk.admin.Pause(PauseRequest())
    request = desk.approve("TAX", STRANGER, 0)
    desk.refuses(PAYLOAD, request)
    devnet.send(desk.wallet, erc20.APPROVE.call(desk.token("TAX").address, STRANGER, 5))
    receipt = desk.send(request)
    assert (receipt["status"], desk.sign(request).tx_hash) == ("0x1", receipt["transactionHash"])


def test_only_an_unlisted_token_needs_the_node(desk, devnet):
    with FaultProxy(devnet.rpc_url, lambda request: RpcError(-32000, "down")) as broken:
        desk.set_policy(chain={"rpc_urls": [broken.url]})
        desk.sign(desk.approve("USDC", STRANGER, 0))
        assert not broken.requests
        assert (
            "does not list" in desk.refuses("UPSTREAM_UNAVAILABLE", desk.approve("TAX", STRANGER, 0)).message
        )
