"""The network's state: anvil holds balances and contracts, and this the ids and keys that go with them."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from math import isqrt
from pathlib import Path
from typing import Any, Literal, NamedTuple

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Call, Function, from_hex, to_hex
from swapgate.protocols.pools import V2_FEE
from swapgate.protocols.saucerswap import TICK_SPACINGS
from swapgate.protocols.saucerswap_v1 import GET_PAIR, GET_RESERVES
from swapgate.protocols.v3_pool import SLOT0
from swapgate_devnet import packages
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.compiler import compile_solidity
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hedera import entities, keys
from swapgate_devnet.hedera.entities import (
    Account,
    KeyType,
    SimulatedPool,
    SimulatedToken,
    long_zero,
    padded_id,
)
from swapgate_devnet.hedera.history import BlockHistory, TransactionRecord
from swapgate_devnet.hedera.traces import STOCK_ROUTER, STOCK_V1_ROUTER, status_in
from swapgate_devnet.node import Node, Receipt

HBAR = 10**8
SERVICE = long_zero(entities.TREASURY)
SOURCE = Path(__file__).with_name("solidity") / "Hedera.sol"
MAX_GAS = 15_000_000

ASSOCIATE = Function("associate(address,address[])")
APPROVE = Function("approveAll(address,(address,address,uint256,uint256)[])")
RULES = Function("rules(address)", "bool,uint16,uint256")

_CREATE_ACCOUNT = Function("createAccount(address,address,int32)")
_SET_RULES = Function("setRules(address,(bool,uint16,uint256))")
_FREEZE = Function("freeze(address,address,bool)")
_MINT = Function("mint(address,address,uint256)")
_ADD_LIQUIDITY = Function("addLiquidity(address,int24,int24,uint128)")
_SWAP = Function("swap(address,bool,int256)")
_REMOVE_LIQUIDITY = Function("removeLiquidity(address,int24,int24,uint128)")
_ADD_TO_PAIR = Function("addToPair(address,uint256,uint256)")
_REMOVE_FROM_PAIR = Function("removeFromPair(address,uint256)")
_SWAP_ON_PAIR = Function("swapOnPair(address,bool,uint256)")
_CREATE_PAIR = Function("createPair(address,address)")
_HOLDINGS = Function("holdingsOf(address)", "(address,bool,bool,uint256)[]")
_ALLOWANCES = Function("allowancesOf(address)", "(address,address,uint256,uint256)[]")
_ENABLE_FEE = Function("enableFeeAmount(uint24,int24)")
_CREATE_POOL = Function("createPool(address,address,uint24)")
_GET_POOL = Function("getPool(address,address,uint24)", "address")
_INITIALIZE = Function("initialize(uint160)")

_MAX_TICK = 887272
_ORACLE_SLOTS = 4000
_CARDINALITY_NEXT_BIT = 216
_FIRST_FREE_NUMBER = 9_000_100

AnyToken = SimulatedToken | str
AnyAccount = Account | str


class TokenRelationship(NamedTuple):
    """An account's association with a token, and its balance."""

    token: Address
    automatic: bool
    frozen: bool
    balance: int


class TokenAllowance(NamedTuple):
    """What a spender may take of an account's token. `amount` is what is left of `granted`."""

    token: Address
    spender: Address
    amount: int
    granted: int


class HederaState(Node):
    """The simulator's accounts, tokens and pools.

    Amounts are base units. A token is a key of `tokens` or an id, and an account may be given by its id.

    The token `HBAR` is the coin itself, and in a pool its wrapped form.
    """

    def __init__(self, rpc_url: str) -> None:
        super().__init__(rpc_url)
        self.accounts: dict[str, Account] = {}
        self.tokens: dict[str, SimulatedToken] = {}
        self.pools: list[SimulatedPool] = []
        self.cents_per_hbar = 10.0
        self._anvil = threading.Lock()
        self.rpc("anvil_setLoggingEnabled", False)
        self.mine()  # anvil cannot read the blocks that it loaded
        self.history = BlockHistory(self.block_number())
        self._writer = threading.RLock()
        self._depth = 0

    @property
    def gas_price(self) -> int:
        """In tinybars. Hedera fixes it in dollars."""
        return round(852 / self.cents_per_hbar)

    def rpc(self, method: str, *params: Any) -> Any:
        """One at a time: a read that overlaps mining can get a new block's state under an old number."""
        with self._anvil:
            return super().rpc(method, *params)

    @contextmanager
    def block(self, record: TransactionRecord | None = None) -> Iterator[None]:
        """Every change happens inside one, and the mirror node sees all of it or none."""
        with self._writer:
            if not self._depth:
                self.mine()  # or a balance that is set directly would change the last block too
                self.history.open_block()
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if not self._depth:
                    self.history.close_block(self.block_number(), record)

    def token(self, token: AnyToken) -> SimulatedToken:
        if isinstance(token, SimulatedToken):
            return token
        if found := self.tokens.get("WHBAR" if token == "HBAR" else token) or self.token_with_id(token):
            return found
        raise DevnetError(f"There is no token {token}.")

    def token_with_id(self, token_id: str | None) -> SimulatedToken | None:
        return next((token for token in list(self.tokens.values()) if token.id == token_id), None)

    def account(self, account: AnyAccount) -> Account:
        if found := account if isinstance(account, Account) else self.find_account(account):
            return found
        raise DevnetError(f"There is no account {account}.")

    def find_account(self, name: str) -> Account | None:
        """By id, alias or long-zero address."""
        if not name.startswith("0x"):
            return self.accounts.get(name)
        aliased = (account for account in list(self.accounts.values()) if account.address == name.lower())
        return next(aliased, None) or self.accounts.get(padded_id(name) or "")

    def id_at(self, address: str) -> str | None:
        account = self.find_account(address)
        return account.id if account else padded_id(address)

    def pool(
        self, token_a: AnyToken, token_b: AnyToken, fee: int | None = None, *, version: int | None = None
    ) -> SimulatedPool:
        """Without `fee`, the pair's first, which in the market is its deepest. V2's come before V1's."""
        pair = {self.token(token_a), self.token(token_b)}
        for pool in sorted(self.pools, key=lambda pool: -pool.version):
            if (
                {pool.token0, pool.token1} == pair
                and fee in (None, pool.fee)
                and version in (None, pool.version)
            ):
                return pool
        raise DevnetError(f"There is no such pool of {token_a} and {token_b}.")

    def tinybars(self, address: Address, block: int | None = None) -> int:
        return int(self.rpc("eth_getBalance", address, hex(block) if block else "latest"), 16)

    def add_tinybars(self, address: Address, change: int) -> None:
        self.rpc("anvil_setBalance", address, hex(self.tinybars(address) + change))

    def holdings(self, owner: AnyAccount, block: int | str = "latest") -> list[TokenRelationship]:
        rows = self.read(_HOLDINGS.read(SERVICE, self.account(owner).address), block)
        return [TokenRelationship(*row) for row in rows]

    def allowances(self, owner: AnyAccount, block: int | str = "latest") -> list[TokenAllowance]:
        rows = self.read(_ALLOWANCES.read(SERVICE, self.account(owner).address), block)
        return [TokenAllowance(*row) for row in rows]

    def balance(self, token: AnyToken, owner: AnyAccount) -> int:
        if token == "HBAR":
            return self.tinybars(self.account(owner).address)
        return sum(held.balance for held in self.holdings(owner) if held.token == self.token(token).address)

    def is_associated(self, token: AnyToken, owner: AnyAccount) -> bool:
        return any(held.token == self.token(token).address for held in self.holdings(owner))

    def allowance(self, token: AnyToken, owner: AnyAccount, spender: AnyAccount = entities.ROUTER) -> int:
        wanted = (self.token(token).address, self.account(spender).address)
        return sum(row.amount for row in self.allowances(owner) if (row.token, row.spender) == wanted)

    def create_account(
        self,
        key_type: KeyType = "ed25519",
        *,
        alias: bool = False,
        automatic_slots: int = 0,
        hbar: int = 1000 * HBAR,
        receiver_sig_required: bool = False,
        private_key: bytes | None = None,
        account_id: str | None = None,
    ) -> Account:
        """`hbar` is in tinybars, and -1 slots are unlimited. Only an ECDSA key gives an alias."""
        if alias and key_type != "ecdsa":
            raise DevnetError("Only an ECDSA key has an EVM alias.")
        secret = private_key or secrets.token_bytes(32)
        with self.block():
            account_id = account_id or self._free_id()
            address = keys.evm_alias(secret) if alias else long_zero(account_id)
            if self.find_account(address):
                raise DevnetError(f"An account has the address {address} already.")
            account = Account(
                *(account_id, address, key_type, secret, keys.public_key(key_type, secret)),
                *(automatic_slots, receiver_sig_required, self.block_number()),
            )
            self._register(account)
            self.add_tinybars(address, hbar)
        return account

    def associate(self, owner: AnyAccount, *tokens: AnyToken) -> None:
        addresses = [self.token(token).address for token in tokens]
        self._govern(ASSOCIATE, self.account(owner).address, addresses)

    def approve(
        self, token: AnyToken, owner: AnyAccount, units: int, spender: AnyAccount = entities.ROUTER
    ) -> None:
        terms = (self.token(token).address, self.account(spender).address, units, units)
        self._govern(APPROVE, self.account(owner).address, [terms])

    def mint(self, token: AnyToken, owner: AnyAccount, units: int) -> None:
        """Add to a balance, associating the owner first if need be."""
        with self.block():
            if token == "HBAR":
                return self.add_tinybars(self.account(owner).address, units)
            if not self.is_associated(token, owner):
                self.associate(owner, token)
            return self._govern(_MINT, self.token(token).address, self.account(owner).address, units)

    def freeze(self, token: AnyToken, owner: AnyAccount, frozen: bool = True) -> None:
        self._govern(_FREEZE, self.token(token).address, self.account(owner).address, frozen)

    def pause_token(self, token: AnyToken, paused: bool = True) -> None:
        token = self.token(token)
        self._govern(_SET_RULES, token.address, (paused, token.fee_bps, token.max_supply))

    def create_token(
        self,
        symbol: str,
        decimals: int = 8,
        *,
        name: str | None = None,
        price_usd: float = 0,
        fee_bps: int = 0,
        max_supply: int = 0,
        token_id: str | None = None,
        router_associated: bool = True,
    ) -> SimulatedToken:
        """Its key in `tokens` is its symbol, or its id where that is taken."""
        with self.block():
            token_id = token_id or self._free_id()
            token = SimulatedToken(token_id, symbol, name or symbol, decimals, price_usd, fee_bps, max_supply)
            if token_id == entities.WHBAR:
                routers = map(long_zero, (entities.ROUTER, entities.V1_ROUTER))
                self.deploy(_own()["WrappedHbar"], "address,address", *routers, at=token.address)
                self.associate(entities.V1_ROUTER, token)
                self.add_tinybars(token.address, 10**18)  # backs the pools' WHBAR, which is minted
            else:
                terms = (token.name, symbol, decimals)
                self.deploy(_own()["HederaToken"], "string,string,uint8", *terms, at=token.address)
            self.pause_token(token, False)
            for contract in (entities.QUOTER, *([entities.ROUTER] if router_associated else [])):
                self.associate(contract, token)
            self.tokens[token_id if symbol in (*self.tokens, "HBAR") else symbol] = token
        return token

    def create_pool(
        self,
        token_a: AnyToken,
        units_a: int,
        token_b: AnyToken,
        units_b: int,
        *,
        fee: int = 3000,
        empty: bool = False,
        sqrt_price_x96: int | None = None,
        pool_id: str | None = None,
        version: Literal[1, 2] = 2,
    ) -> SimulatedPool:
        """A pool priced by the two amounts. Unless `empty`, it holds them over the full range."""
        sides = [(self.token(token_a), units_a), (self.token(token_b), units_b)]
        (token0, units0), (token1, units1) = sorted(sides, key=lambda side: side[0].address)
        if version == 1 and (fee != V2_FEE or sqrt_price_x96):
            raise DevnetError("A V1 pair charges 0.3%, and its amounts set its price.")
        with self.block():
            if version == 1:
                address = self._open_pair(token0.address, token1.address)
            else:
                sqrt_price = sqrt_price_x96 or isqrt((units1 << 192) // units0)
                address = self._open_pool(token0.address, token1.address, fee, sqrt_price)
            pool = SimulatedPool(pool_id or self._free_id(), address, token0, token1, fee, version)
            self._register(Account(pool.id, address, created_in=self.block_number()))
            self.associate(pool.id, token0, token1)
            if not empty and version == 1:
                self._govern(_ADD_TO_PAIR, address, units0, units1)
            elif not empty:
                self.add_liquidity(pool, isqrt(units0 * units1))
            self.pools.append(pool)
        return pool

    def add_liquidity(
        self, pool: SimulatedPool, liquidity: int, lower: int = -_MAX_TICK, upper: int = _MAX_TICK
    ) -> None:
        """The range shrinks to the pool's tick spacing. A V1 pair has no range, and must not be empty."""
        if pool.version == 2:
            return self._govern(_ADD_LIQUIDITY, pool.address, *_spaced(pool, lower, upper), liquidity)
        reserve0, reserve1 = self.reserves(pool)
        whole = isqrt(reserve0 * reserve1)
        return self._govern(
            _ADD_TO_PAIR, pool.address, reserve0 * liquidity // whole, reserve1 * liquidity // whole
        )

    def remove_liquidity(
        self, pool: SimulatedPool, liquidity: int, lower: int = -_MAX_TICK, upper: int = _MAX_TICK
    ) -> None:
        """Take out some of what was added over the same range."""
        if pool.version == 2:
            return self._govern(_REMOVE_LIQUIDITY, pool.address, *_spaced(pool, lower, upper), liquidity)
        return self._govern(_REMOVE_FROM_PAIR, pool.address, liquidity)

    def reserves(self, pair: SimulatedPool) -> tuple[int, int]:
        reserve0, reserve1 = self.read(GET_RESERVES.read(pair.address))
        return reserve0, reserve1

    def slot0(self, pool: SimulatedPool) -> tuple[int, int]:
        """The sqrtPriceX96 and the tick."""
        sqrt_price, tick = self.read(SLOT0.read(pool.address))
        return sqrt_price, tick

    def swap(self, pool: SimulatedPool, token_in: AnyToken, units: int) -> None:
        """Another trader sells `units` on this one pool, at any price."""
        down = {pool.token0: True, pool.token1: False}[self.token(token_in)]
        self._govern(_SWAP if pool.version == 2 else _SWAP_ON_PAIR, pool.address, down, units)

    def deploy_exchange(self) -> None:
        factory, router, quoter, whbar = (
            long_zero(each) for each in (entities.FACTORY, entities.ROUTER, entities.QUOTER, entities.WHBAR)
        )
        self.deploy(_own()["TokenService"], at=SERVICE)
        self.deploy(_stock(packages.V3_CORE, "UniswapV3Factory"), at=factory)
        self.send(MAKER, _ENABLE_FEE.call(factory, 1500, TICK_SPACINGS[1500]))
        for name, at in (("QuoterV2", quoter), ("SwapRouter", STOCK_ROUTER)):
            self.deploy(_stock(packages.V3_PERIPHERY, name), "address,address", factory, whbar, at=at)
        parts = (STOCK_ROUTER, long_zero(entities.WHBAR_CONTRACT), whbar)
        self.deploy(_own()["RouterFront"], "address,address,address", *parts, at=router)
        self.deploy(_stock(packages.V3_PERIPHERY, "TickLens"), at=long_zero(entities.TICK_LENS))
        v1_factory = long_zero(entities.V1_FACTORY)
        self.deploy(_stock(packages.V2_CORE, "UniswapV2Factory"), "address", MAKER, at=v1_factory)
        v1_router = _stock(packages.V2_PERIPHERY, "UniswapV2Router02")
        self.deploy(v1_router, "address,address", v1_factory, whbar, at=STOCK_V1_ROUTER)
        parts = (STOCK_V1_ROUTER, *parts[1:])
        self.deploy(
            _own()["V1RouterFront"], "address,address,address", *parts, at=long_zero(entities.V1_ROUTER)
        )
        for each in entities.CONTRACTS:
            self._register(Account(each, long_zero(each)))

    def execute(self, transaction: dict[str, str]) -> Receipt:
        """Mine it as any sender, whether it succeeds or not. The EVM's gas is free: fees are Hedera's."""
        tx_hash = self.rpc("eth_sendTransaction", {"gas": hex(MAX_GAS), **transaction, "gasPrice": "0x0"})
        self.mine()
        if (receipt := self.rpc("eth_getTransactionReceipt", tx_hash)) is None:
            raise DevnetError(f"{tx_hash} was not mined.")
        self.history.note_logs(receipt)
        return dict(receipt)

    def _open_pair(self, token0: Address, token1: Address) -> Address:
        factory = long_zero(entities.V1_FACTORY)
        self.send(MAKER, _CREATE_PAIR.call(factory, token0, token1))
        return Address(self.read(GET_PAIR.read(factory, token0, token1)))

    def _open_pool(self, token0: Address, token1: Address, fee: int, sqrt_price_x96: int) -> Address:
        factory = long_zero(entities.FACTORY)
        self.send(MAKER, _CREATE_POOL.call(factory, token0, token1, fee))
        address = Address(self.read(_GET_POOL.read(factory, token0, token1, fee)))
        self.send(MAKER, _INITIALIZE.call(address, sqrt_price_x96))
        # increaseObservationCardinalityNext would also write every slot, only to prepay its gas.
        slot0 = int(self.rpc("eth_getStorageAt", address, "0x0", "latest"), 16)
        slot0 += (_ORACLE_SLOTS - 1) << _CARDINALITY_NEXT_BIT
        self.rpc("anvil_setStorageAt", address, "0x0", to_hex(slot0.to_bytes(32)))
        return address

    def _mined(self, transaction: dict[str, str]) -> Receipt:
        receipt = self.execute(transaction)
        if receipt["status"] != "0x1":
            self.rpc("eth_call", transaction, "latest")  # raises, with the reason
            raise DevnetError(f"{receipt['transactionHash']} reverted.")
        return receipt

    def _govern(self, function: Function, *arguments: Any) -> None:
        with self.block():
            try:
                self.send(MAKER, Call(SERVICE, function.encode(*arguments)))
            except DevnetError as error:
                raise DevnetError(f"{function.name}: {status_in(error.data) or error}", error.data) from None

    def _register(self, account: Account) -> None:
        self._govern(_CREATE_ACCOUNT, account.address, long_zero(account.id), account.automatic_slots)
        self.accounts[account.id] = account

    def _free_id(self) -> str:
        taken = (*self.accounts, *(token.id for token in self.tokens.values()))
        return f"0.0.{max(_FIRST_FREE_NUMBER, *map(entities.number, taken)) + 1}"


def _spaced(pool: SimulatedPool, lower: int, upper: int) -> tuple[int, int]:
    spacing = TICK_SPACINGS[pool.fee]
    return lower + -lower % spacing, upper - upper % spacing


@cache
def _own() -> dict[str, bytes]:
    return compile_solidity(SOURCE.read_text(encoding="utf-8"))


def _stock(package: packages.Package, name: str) -> bytes:
    return from_hex(json.loads(package.file(f"{name}.json").read_bytes())["bytecode"])
