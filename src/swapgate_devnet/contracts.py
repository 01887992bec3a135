"""Puts the makers' own builds at their Ethereum addresses, and stand-ins where npm has no build."""

import json
import re

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain, OrderType, registry
from swapgate.protocols import across
from swapgate.protocols.abi import Function, from_hex, to_hex
from swapgate.protocols.pool_ids import V2_INIT_CODE_HASH, V3_INIT_CODE_HASH
from swapgate_devnet import packages
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.compiler import own_contracts
from swapgate_devnet.node import Node
from swapgate_devnet.packages import Package

ETHEREUM = Chain.model_validate({**registry()["ethereum"], "name": "ethereum", "rpc_urls": "http://unused"})
CONTRACTS = ETHEREUM.contracts
WETH = ETHEREUM.wrapped_native

V2_ROUTER = Address("0x7a250d5630b4cf539739df2c5dacb4c659f2488d")
V3_SWAP_ROUTER = Address("0xe592427a0aece92de3edee1f18e0157c05861564")
ORDER_QUOTER = Address("0xc6ef4c96ee89e48eff1c35545dbeed4ad8dac9d4")
REACTORS: dict[OrderType, Address] = {
    **ETHEREUM.reactors,
    "priority": Address(registry()["base"]["reactors"]["priority"].lower()),  # Ethereum has none
}
SPOKE_POOL = Address(registry()["ethereum"]["spoke_pool"].lower())
ORIGIN_SETTLER = Address("0x4afb570ac68bffc26bb02fda3d801728b0f93c9e")  # Base's; Ethereum has none
ESCROW = Address("0x00fc00edbe7c003b006f870068c548940000223e")
OUTPUT_SETTLER = Address("0x75220b7600c300005038432a0000f308e0000068")
ORACLE = Address("0x008c3800f3ad9b3b662d002e90cc00000000ee17")
OPEN_SECONDS = 1800
CHAIN_NAMES = {31337: "devnet", 31338: "devnet-b"}

SET_DESTINATION = Function("setDestinationSettler(uint256,address)")
_INITIALIZE = Function("initialize(uint32,address)")
ENABLE_FEE = Function("enableFeeAmount(uint24,int24)")

_UNSUBSCRIBE_GAS = 300_000


def deploy_contracts(node: Node) -> None:
    def put(at: Address, package: Package, file: str, *addresses: Address) -> None:
        node.deploy(_creation_code(package, file), ",".join("address" for _ in addresses), *addresses, at=at)

    c, weth = CONTRACTS, WETH.address
    put(weth, packages.V2_PERIPHERY, "WETH9.json")
    put(c.multicall3, packages.ACROSS, "Multicall3.json")
    put(c.permit2, packages.UNISWAPX, "Permit2__factory.js")

    put(c.v2_factory, packages.V2_CORE, "UniswapV2Factory.json", MAKER)
    put(V2_ROUTER, packages.V2_PERIPHERY, "UniswapV2Router02.json", c.v2_factory, weth)

    put(c.v3_factory, packages.V3_CORE, "UniswapV3Factory.json")
    node.send(MAKER, ENABLE_FEE.call(c.v3_factory, 100, 1))
    put(c.v3_quoter, packages.V3_PERIPHERY, "QuoterV2.json", c.v3_factory, weth)
    put(V3_SWAP_ROUTER, packages.V3_PERIPHERY, "SwapRouter.json", c.v3_factory, weth)
    no_descriptor = NATIVE  # it only draws the NFT's picture
    manager = "NonfungiblePositionManager.json"
    put(c.v3_position_manager, packages.V3_PERIPHERY, manager, c.v3_factory, weth, no_descriptor)

    put(c.v4_pool_manager, packages.V4_PERIPHERY, "PoolManager.default.json", MAKER)
    put(c.v4_state_view, packages.V4_PERIPHERY, "StateView.json", c.v4_pool_manager)
    put(c.v4_quoter, packages.V4_PERIPHERY, "V4Quoter.json", c.v4_pool_manager)
    node.deploy(
        _creation_code(packages.V4_PERIPHERY, "PositionManager.json"),
        "address,address,uint256,address,address",
        *(c.v4_pool_manager, c.permit2, _UNSUBSCRIBE_GAS, no_descriptor, weth),
        at=c.v4_position_manager,
    )

    node.deploy(
        _creation_code(packages.UNIVERSAL_ROUTER, "UniversalRouter.json"),
        "address,address,address,address,bytes32,bytes32,address,address,address",
        *(c.permit2, weth, c.v2_factory, c.v3_factory, V2_INIT_CODE_HASH, V3_INIT_CODE_HASH),
        *(c.v4_pool_manager, c.v3_position_manager, c.v4_position_manager),
        at=c.routers["2.0"],
    )
    node.deploy(
        own_contracts()["NewerRouter"],
        "address,address,address,address",
        *(c.routers["2.0"], c.v2_factory, c.v3_quoter, c.v4_quoter),
        at=c.routers["2.1.2"],
    )

    for order_type, reactor in REACTORS.items():
        put(reactor, packages.UNISWAPX, f"{packages.REACTOR_NAMES[order_type]}__factory.js", c.permit2, MAKER)
    put(ORDER_QUOTER, packages.UNISWAPX, "OrderQuoter__factory.js")
    _deploy_across(node)
    _place_open_intents(node)


def _place_open_intents(node: Node) -> None:
    """Our own stand-ins. They have no constructors, so they need no transaction."""
    for at, name in ((ESCROW, "Escrow"), (OUTPUT_SETTLER, "OutputSettler"), (ORACLE, "Oracle")):
        creation = {"from": MAKER, "data": to_hex(own_contracts()[f"{name}StandIn"])}
        node.rpc("anvil_setCode", at, node.rpc("eth_call", creation, "latest"))


def _deploy_across(node: Node) -> None:
    """The maker owns both, and so stands in for the HubPool."""
    no_gateway = NATIVE
    logic = node.deploy(
        _creation_code(packages.ACROSS, "Ethereum_SpokePool.json"),
        "address,uint32,uint32,address",
        *(WETH.address, across.QUOTE_SECONDS, across.FILL_SECONDS, no_gateway),
    )
    node.deploy(
        _creation_code(packages.ACROSS, "ERC1967Proxy.json"), "address,bytes", logic, b"", at=SPOKE_POOL
    )
    node.send(MAKER, _INITIALIZE.call(SPOKE_POOL, 0, MAKER))
    settler = _creation_code(packages.ACROSS_SETTLER, "AcrossOriginSettler.json")
    node.deploy(
        settler, "address,address,uint256", SPOKE_POOL, CONTRACTS.permit2, OPEN_SECONDS, at=ORIGIN_SETTLER
    )
    for chain_id in CHAIN_NAMES:
        node.send(MAKER, SET_DESTINATION.call(ORIGIN_SETTLER, chain_id, SPOKE_POOL))


def _creation_code(package: Package, file: str) -> bytes:
    text = package.file(file).read_text(encoding="utf-8")
    if file.endswith(".js"):
        return from_hex(re.findall(r'_bytecode = "(0x[0-9a-f]+)"', text)[0])
    code = json.loads(text)["bytecode"]
    return from_hex(code if isinstance(code, str) else code["object"])
