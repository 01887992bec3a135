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

/// A token that names its V4 pool as a Zora coin does, and whose transfers can be stopped.
contract Coin {
    string public constant symbol = "COIN";
    uint8 public constant decimals = 18;
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(address => uint256)) public allowance;
    PoolKey private key;
    bool private stopped;

    function getPoolKey() external view returns (PoolKey memory) {
        return key;
    }

    function setPoolKey(PoolKey calldata key_) external {
        key = key_;
    }

    function stop() external {
        stopped = true;
    }

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
    }

    function approve(address spender, uint256 amount) external returns (bool) {
        allowance[msg.sender][spender] = amount;
        return true;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        return move(msg.sender, to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) external returns (bool) {
        allowance[from][msg.sender] -= amount;
        return move(from, to, amount);
    }

    function move(address from, address to, uint256 amount) private returns (bool) {
        require(!stopped, "stopped");
        balanceOf[from] -= amount;
        balanceOf[to] += amount;
        return true;
    }
}
