"""Pools, positions and other people's swaps, all through Uniswap's own contracts."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from math import isqrt

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.tokens import Token
from swapgate.protocols import erc20, permit2, pool_ids, universal_router, v4_actions
from swapgate.protocols.abi import MAX_UINT256, Call, Function, encode, split_types, to_hex
from swapgate.protocols.pools import MAX_TICK, NO_HOOKS, V2_FEE, Pool, Version
from swapgate.protocols.v4_actions import POOL_KEY, PoolKey
from swapgate_devnet.accounts import MAKER, TRADER
from swapgate_devnet.assets import Assets, address_of
from swapgate_devnet.compiler import own_contracts
from swapgate_devnet.contracts import CONTRACTS, ENABLE_FEE, V2_ROUTER
from swapgate_devnet.node import Receipt

_CREATE_PAIR = Function("createPair(address,address)")
_RESERVES = Function("getReserves()", "uint112,uint112")
_V2_MINT = Function("mint(address)")
_V2_BURN = Function("removeLiquidity(address,address,uint256,uint256,uint256,address,uint256)")

_SPACING = Function("feeAmountTickSpacing(uint24)", "int24")
_V3_CREATE = Function("createAndInitializePoolIfNecessary(address,address,uint24,uint160)")
_V3_SLOT0 = Function("slot0()", "uint160,int24")
_V3_MINT = Function(
    "mint((address,address,uint24,int24,int24,uint256,uint256,uint256,uint256,address,uint256))",
    "uint256,uint128",
)
_V3_DECREASE = Function("decreaseLiquidity((uint256,uint128,uint256,uint256,uint256))")
_V3_COLLECT = Function("collect((uint256,address,uint128,uint128))")

_V4_CREATE = Function(f"initialize({POOL_KEY},uint160)")
_V4_SLOT0 = Function("getSlot0(bytes32)", "uint160,int24")
_V4_NEXT_ID = Function("nextTokenId()", "uint256")
_V4_MODIFY = Function("modifyLiquidities(bytes,uint256)")
_MINT_POSITION = 0x02, f"{POOL_KEY},int24,int24,uint256,uint128,uint128,address,bytes"
_BURN_POSITION = 0x03, "uint256,uint128,uint128,bytes"
_SETTLE_PAIR = 0x0D, "address,address"
_TAKE_PAIR = 0x11, "address,address,address"
_SWEEP = 0x14, "address,address"

_NEVER = 2**48 - 1
_MAX_UINT128 = 2**128 - 1
_AFTER_SWAP_WITH_DELTA = "0044"  # V4 reads a hook's permissions from the low 14 bits of its address
_ORACLE_SLOTS = 4000  # a pool writes at most one a second, so these hold over an hour
_OBSERVATIONS_SLOT = 8
_PREPAID_SLOTS = 200
"""Writing an unpaid one costs 17,100 more gas, which an estimate in the second before may not cover."""
_CARDINALITY_NEXT_BIT = 216


@dataclass(frozen=True, slots=True)
class LiquidityPosition:
    """Liquidity that an account has put into a pool.

    `token_id` is the NFT's. On V2 it is 0, and `liquidity` counts the pair's own tokens.
    """

    pool: Pool
    owner: Address
    token_id: int
    liquidity: int
    lower: int
    upper: int


def pool_key(pool: Pool) -> PoolKey:
    return PoolKey(pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks)


class Exchange(Assets):
    """A devnet's pools, with the means to add liquidity and to swap as anyone.

    Whatever a pool or a swap needs is minted, so nobody has to hold it first.
    """

    def create_pool(
        self,
        version: Version,
        token_a: Token | Address,
        units_a: int,
        token_b: Token | Address,
        units_b: int,
        *,
        fee: int = 3000,
        tick_spacing: int | None = None,
        hooks: Address = NO_HOOKS,
        empty: bool = False,
    ) -> Pool:
        """A pool priced by the two amounts. Unless `empty`, it holds them over the full range."""
        sides = sorted([(address_of(token_a), units_a), (address_of(token_b), units_b)])
        (token0, units0), (token1, units1) = sides
        if version == 2:
            self.send(MAKER, _CREATE_PAIR.call(CONTRACTS.v2_factory, token0, token1))
            pool = Pool(pool_ids.v2_pair(CONTRACTS.v2_factory, token0, token1), 2, token0, token1, V2_FEE)
            if not empty:
                self._add_v2(pool, units0, units1, MAKER)
            return pool
        key = PoolKey(token0, token1, fee, tick_spacing or pool_ids.TICK_SPACINGS[fee], hooks)
        sqrt_price = isqrt((units1 << 192) // units0)
        pool = self._create_v3(key, sqrt_price) if version == 3 else self._create_v4(key, sqrt_price)
        if not empty:
            self.add_liquidity(pool, isqrt(units0 * units1))
        return pool

    def deploy_hook(self, fee_bps: int = 0) -> Address:
        """A V4 hook that keeps `fee_bps` of each swap."""
        at = Address("0x" + secrets.token_hex(18) + _AFTER_SWAP_WITH_DELTA)
        return self.deploy(own_contracts()["Hook"], "uint256", fee_bps, at=at)

    def slot0(self, pool: Pool) -> tuple[int, int]:
        """The sqrtPriceX96 and the tick of a V3 or V4 pool."""
        if pool.version == 3:
            sqrt_price, tick = self.read(_V3_SLOT0.read(Address(pool.id)))
        else:
            sqrt_price, tick = self.read(_V4_SLOT0.read(CONTRACTS.v4_state_view, bytes.fromhex(pool.id[2:])))
        return sqrt_price, tick

    def add_liquidity(
        self,
        pool: Pool,
        liquidity: int,
        lower: int = -MAX_TICK,
        upper: int = MAX_TICK,
        owner: Address = MAKER,
    ) -> LiquidityPosition:
        """`liquidity` is Uniswap's L, to within rounding. The range shrinks to the pool's tick spacing."""
        if pool.version == 2:
            reserve0, reserve1 = self.read(_RESERVES.read(Address(pool.id)))
            whole = isqrt(reserve0 * reserve1)
            return self._add_v2(pool, reserve0 * liquidity // whole, reserve1 * liquidity // whole, owner)
        lower, upper = lower + -lower % pool.tick_spacing, upper - upper % pool.tick_spacing
        units0, units1 = _amounts(self.slot0(pool)[0], lower, upper, liquidity)
        if pool.version == 3:
            manager = CONTRACTS.v3_position_manager
            self._provide(MAKER, pool.token0, units0, manager)
            self._provide(MAKER, pool.token1, units1, manager)
            terms = (pool.token0, pool.token1, pool.fee, lower, upper, units0, units1, 0, 0, owner, _NEVER)
            receipt = self.send(MAKER, _V3_MINT.call(manager, terms))
            increased = receipt["logs"][-1]  # IncreaseLiquidity(indexed tokenId, liquidity, ...)
            token_id, liquidity = int(increased["topics"][1], 16), int(increased["data"][:66], 16)
            return LiquidityPosition(pool, owner, token_id, liquidity, lower, upper)
        manager = CONTRACTS.v4_position_manager
        value = self._provide_by_permit2(MAKER, pool.token0, units0 * 2, manager)
        self._provide_by_permit2(MAKER, pool.token1, units1 * 2, manager)
        token_id = self.read(_V4_NEXT_ID.read(manager))
        mint = (pool_key(pool), lower, upper, liquidity, _MAX_UINT128, _MAX_UINT128, owner, b"")
        pay = (_SETTLE_PAIR, (pool.token0, pool.token1))
        self.send(MAKER, _v4_call(value, (_MINT_POSITION, mint), pay, (_SWEEP, (NATIVE, MAKER))))
        return LiquidityPosition(pool, owner, token_id, liquidity, lower, upper)

    def remove_liquidity(self, position: LiquidityPosition) -> None:
        """Close the position as its owner, who gets the tokens and the fees."""
        pool, owner, token_id = position.pool, position.owner, position.token_id
        if pool.version == 2:
            self.send(owner, erc20.APPROVE.call(Address(pool.id), V2_ROUTER, position.liquidity))
            terms = (pool.token0, pool.token1, position.liquidity, 0, 0, owner, _NEVER)
            self.send(owner, _V2_BURN.call(V2_ROUTER, *terms))
        elif pool.version == 3:
            manager = CONTRACTS.v3_position_manager
            self.send(owner, _V3_DECREASE.call(manager, (token_id, position.liquidity, 0, 0, _NEVER)))
            self.send(owner, _V3_COLLECT.call(manager, (token_id, owner, _MAX_UINT128, _MAX_UINT128)))
        else:
            take = (_TAKE_PAIR, (pool.token0, pool.token1, owner))
            self.send(owner, _v4_call(0, (_BURN_POSITION, (token_id, 0, 0, b"")), take))

    def swap(self, pool: Pool, token_in: Token | Address, units: int, trader: Address = TRADER) -> Receipt:
        """Sell `units` on this one pool at any price. The swap is the last of the blocks that this mines."""
        sold, router = address_of(token_in), CONTRACTS.routers["2.0"]
        bought = {pool.token0: pool.token1, pool.token1: pool.token0}[sold]
        value = self._provide_by_permit2(trader, sold, units, router)
        command: universal_router.Command
        if pool.version == 2:
            command = universal_router.V2Swap(True, trader, units, 0, (sold, bought), True)
        elif pool.version == 3:
            command = universal_router.V3Swap(True, trader, units, 0, (sold, bought), (pool.fee,), True)
        else:
            swap = v4_actions.SwapSingle(True, pool_key(pool), sold == pool.token0, units, 0)
            settle, take = v4_actions.SettleAll(sold, units), v4_actions.TakeAll(bought, 0)
            command = universal_router.V4Swap((swap, settle, take))
        commands = [command, universal_router.Sweep(NATIVE, trader, 0)]
        return self.send(
            trader, Call(router, universal_router.encode_execute(commands, _NEVER, "2.0"), value)
        )

    def _create_v3(self, key: PoolKey, sqrt_price: int) -> Pool:
        token0, token1, fee, spacing, _ = key
        if not self.read(_SPACING.read(CONTRACTS.v3_factory, fee)):
            self.send(MAKER, ENABLE_FEE.call(CONTRACTS.v3_factory, fee, spacing))
        self.send(MAKER, _V3_CREATE.call(CONTRACTS.v3_position_manager, token0, token1, fee, sqrt_price))
        address = pool_ids.v3_pool(CONTRACTS.v3_factory, token0, token1, fee)
        # increaseObservationCardinalityNext would also write every slot, only to prepay its gas.
        slot0 = int(self.rpc("eth_getStorageAt", address, "0x0", "latest"), 16)
        slot0 += (_ORACLE_SLOTS - 1) << _CARDINALITY_NEXT_BIT
        self.rpc("anvil_setStorageAt", address, "0x0", to_hex(slot0.to_bytes(32)))
        for index in range(1, _PREPAID_SLOTS):
            self.rpc("anvil_setStorageAt", address, hex(_OBSERVATIONS_SLOT + index), to_hex((1).to_bytes(32)))
        return Pool(address, 3, token0, token1, fee, self.read(_SPACING.read(CONTRACTS.v3_factory, fee)))

    def _create_v4(self, key: PoolKey, sqrt_price: int) -> Pool:
        self.send(MAKER, _V4_CREATE.call(CONTRACTS.v4_pool_manager, key, sqrt_price))
        return Pool(pool_ids.v4_pool(key), 4, *key)

    def _add_v2(self, pool: Pool, units0: int, units1: int, owner: Address) -> LiquidityPosition:
        pair = Address(pool.id)
        before = self.balance(pair, owner)
        self.mint(pool.token0, pair, units0)
        self.mint(pool.token1, pair, units1)
        self.send(MAKER, _V2_MINT.call(pair, owner))
        return LiquidityPosition(pool, owner, 0, self.balance(pair, owner) - before, -MAX_TICK, MAX_TICK)

    def _provide(self, payer: Address, token: Address, units: int, spender: Address) -> None:
        if self.balance(token, payer) < units:
            self.mint(token, payer, units * 10)  # enough for the next few, which then take one block each
        if not self.read(erc20.ALLOWANCE.read(token, payer, spender)):
            self.send(payer, erc20.APPROVE.call(token, spender, MAX_UINT256))

    def _provide_by_permit2(self, payer: Address, token: Address, units: int, spender: Address) -> int:
        """Return the value to send with the call."""
        if token == NATIVE:
            self.rpc("anvil_setBalance", payer, hex(max(self.balance(NATIVE, payer), 10**18) + units))
            return units
        self._provide(payer, token, units, CONTRACTS.permit2)
        if self.read(permit2.allowance(CONTRACTS.permit2, payer, token, spender)).expiration != _NEVER:
            self.send(payer, permit2.APPROVE.call(CONTRACTS.permit2, token, spender, 2**160 - 1, _NEVER))
        return 0


def _amounts(sqrt_price_x96: int, lower: int, upper: int, liquidity: int) -> tuple[int, int]:
    """What a position holds, rounded up."""
    low, high = (Decimal("1.0001").sqrt() ** tick for tick in (lower, upper))
    price = min(max(Decimal(sqrt_price_x96) / 2**96, low), high)
    return int(liquidity * (1 / price - 1 / high)) + 1, int(liquidity * (price - low)) + 1


def _v4_call(value: int, *actions: tuple[tuple[int, str], tuple[object, ...]]) -> Call:
    codes = bytes(code for (code, _), _ in actions)
    parameters = [encode(split_types(types), values) for (_, types), values in actions]
    data = encode(("bytes", "bytes[]"), (codes, parameters))
    return _V4_MODIFY.call(CONTRACTS.v4_position_manager, data, _NEVER, value=value)
