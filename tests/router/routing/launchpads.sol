pragma solidity 0.8.26;

struct PoolKey { address currency0; address currency1; uint24 fee; int24 tickSpacing; address hooks; }

/// Stand-ins for the launchpads, which answer in the shapes of the real ones.
contract Flaunch {
    mapping(address => PoolKey) private keys;

    function launch(address token, PoolKey calldata key) external {
        keys[token] = key;
    }

    function poolKey(address token) public view returns (PoolKey memory) {
        return keys[token];
    }
}

contract Doppler {
    struct State {
        address numeraire; uint256[] shares; uint256 total; address hook; bytes data; uint8 status; PoolKey key; int24 far;
    }

    mapping(address => State) public getState;

    function launch(address token, PoolKey calldata key) external {
        getState[token].key = key;
    }
}

contract Locker {
    struct Rewards { address token; PoolKey key; uint256 id; uint256 count; uint16[] bps; address[] admins; address[] payees; }

    Rewards private rewards;

    constructor(PoolKey memory key) {
        rewards.key = key;
    }

    function tokenRewards(address) external view returns (Rewards memory) {
        return rewards;
    }
}

contract Clanker {
    struct Deployment { address token; address hook; address locker; address[] extensions; }

    mapping(address => Deployment) private deployments;

    function launch(address token, PoolKey calldata key) external {
        deployments[token].locker = address(new Locker(key));
    }

    function tokenDeploymentInfo(address token) external view returns (Deployment memory) {
        return deployments[token];
    }
}
