"""Tokens, balances and price feeds."""

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.tokens import Token
from swapgate.protocols import erc20, multicall
from swapgate.protocols.abi import MAX_UINT256, Call, Function
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.compiler import own_contracts
from swapgate_devnet.contracts import CONTRACTS, WETH
from swapgate_devnet.node import Node

_MINT = Function("mint(address,uint256)")
_SET_FEED = Function("set(int256,uint256,uint256)")


def address_of(token: Token | Address) -> Address:
    return token.address if isinstance(token, Token) else token


class Assets(Node):
    """A devnet's tokens, balances and price feeds.

    Amounts are base units. A token is a `Token` or its address, and may be the native coin.
    """

    def balance(self, token: Token | Address, owner: Address) -> int:
        return self.read(multicall.balance(CONTRACTS.multicall3, address_of(token), owner))

    def mint(self, token: Token | Address, owner: Address, units: int) -> None:
        """Add to a balance, in a new block. WETH is bought with new ETH, so it stays backed."""
        address = address_of(token)
        if address in (NATIVE, WETH.address):
            self.rpc("anvil_setBalance", MAKER, hex(self.balance(NATIVE, MAKER) + units))
        if address == NATIVE:
            self.send(MAKER, Call(owner, value=units))
        elif address == WETH.address:
            self.send(MAKER, erc20.DEPOSIT.call(address, value=units))
            if owner != MAKER:
                self.send(MAKER, erc20.TRANSFER.call(address, owner, units))
        else:
            self.send(MAKER, _MINT.call(address, owner, units))

    def deploy_token(
        self,
        symbol: str,
        decimals: int = 18,
        *,
        name: str | None = None,
        no_return: bool = False,
        approve_through_zero: bool = False,
        bytes32_metadata: bool = False,
        tax_bps: int = 0,
        at: Address | None = None,
    ) -> Token:
        """A new ERC-20, on no token list. A lone surrogate in its text becomes a byte that is not UTF-8."""
        name = symbol if name is None else name
        address = self.deploy(
            own_contracts()["Token"],
            "bytes,bytes,uint8,(bool,bool,bool,uint16)",
            *(text.encode(errors="surrogateescape") for text in (name, symbol)),
            decimals,
            (no_return, approve_through_zero, bytes32_metadata, tax_bps),
            at=at,
        )
        return Token(address, symbol, decimals, name, listed=False)

    def deploy_feed(self, answer: int, decimals: int = 8, *, at: Address | None = None) -> Address:
        """A Chainlink-style feed that is always fresh. With the answer 0 it is a sequencer that is up."""
        return self.deploy(own_contracts()["Feed"], "int256,uint8", answer, decimals, at=at)

    def set_feed(
        self, feed: Address, answer: int, *, updated_at: int | None = None, started_at: int | None = None
    ) -> None:
        """Unless they are given, the feed was updated in the latest block, and started a day before."""
        times = (MAX_UINT256 if moment is None else moment for moment in (started_at, updated_at))
        self.send(MAKER, _SET_FEED.call(feed, answer, *times))
