"""What launchpads' contracts tell of the V4 pool that they made for a token.

An answer is only a candidate, since the pool's price shows whether it exists. So each contract is asked
on every chain, and one that is absent there answers nothing.
"""

from collections.abc import Callable
from typing import Any

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function, Read
from swapgate.protocols.v4_actions import POOL_KEY, PoolKey

# ourzora/zora-protocol: IHasPoolKey, which the coin itself implements.
_ZORA_KEY = Function("getPoolKey()", POOL_KEY)

# flayerlabs/flaunchgg-contracts: PositionManager. The addresses are from flaunch-sdk's src/addresses.ts.
_FLAUNCH_KEY = Function("poolKey(address)", POOL_KEY)
FLAUNCH_MANAGERS = (
    Address("0x51bba15255406cfe7099a42183302640ba7dafdc"),
    Address("0xf785bb58059fab6fb19bdda2cb9078d9e546efdc"),
    Address("0x23321f11a6d44fd1ab790044fdfde5758c902fdc"),
    Address("0x588c683ecc450f8b2aadb13d7f63792b840425dc"),
)

# whetstoneresearch/doppler: DopplerHookInitializer. The first address is from Deployments.md.
# The second is the later one on Base, by integrators' copies of its verified source.
_DOPPLER_STATE = Function("getState(address)", f"address,uint256,address,bytes,uint8,{POOL_KEY},int24")
DOPPLER_INITIALIZERS = (
    Address("0xaa096f558f3d4c9226de77e7cc05f18e180b2544"),
    Address("0xbdf938149ac6a781f94faa0ed45e6a0e984c6544"),
)

# clanker-devco/v4-contracts: IClanker and IClankerLpLocker. The address is from its README.
_CLANKER_DEPLOYMENT = Function("tokenDeploymentInfo(address)", "(address,address,address,address[])")
_CLANKER_REWARDS = Function(
    "tokenRewards(address)", f"(address,{POOL_KEY},uint256,uint256,uint16[],address[],address[])"
)
CLANKER_FACTORY = Address("0xe85a59c628f7d27878aceb4bf3b35733630083a9")


def pool_keys(token: Address) -> list[Read[PoolKey]]:
    """A launchpad that does not know the token gives a key of zeros."""
    return [
        _key(_ZORA_KEY.read(token), lambda key: key),
        *(_key(_FLAUNCH_KEY.read(each, token), lambda key: key) for each in FLAUNCH_MANAGERS),
        *(_key(_DOPPLER_STATE.read(each, token), lambda state: state[5]) for each in DOPPLER_INITIALIZERS),
    ]


def clanker_locker(token: Address) -> Read[Address]:
    """The contract that holds the token's liquidity, or the zero address."""
    read = _CLANKER_DEPLOYMENT.read(CLANKER_FACTORY, token)
    return Read(read.to, read.data, lambda data: read.parse(data)[2])


def clanker_pool_key(locker: Address, token: Address) -> Read[PoolKey]:
    return _key(_CLANKER_REWARDS.read(locker, token), lambda rewards: rewards[1])


def _key(read: Read[Any], pick: Callable[[Any], Any]) -> Read[PoolKey]:
    return Read(read.to, read.data, lambda data: PoolKey(*pick(read.parse(data))))
