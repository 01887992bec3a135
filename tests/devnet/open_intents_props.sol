pragma solidity 0.8.26;

/// Reverts as the vectors' tokens did. At the vectors' TAX address it burns 2% of each transfer.
contract StrictToken {
    event Transfer(address indexed from, address indexed to, uint256 amount);

    error ERC20InsufficientBalance(address owner, uint256 balance, uint256 needed);
    error ERC20InvalidReceiver(address receiver);

    mapping(address => uint256) public balanceOf;

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        return transferFrom(msg.sender, to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) public returns (bool) {
        if (to == address(0)) revert ERC20InvalidReceiver(to);
        uint256 tax = address(this) == 0x7171717171717171717171717171717171717171 ? amount / 50 : 0;
        if (tax > 0) move(from, address(0), tax);
        move(from, to, amount - tax);
        return true;
    }

    function move(address from, address to, uint256 amount) private {
        if (balanceOf[from] < amount) revert ERC20InsufficientBalance(from, balanceOf[from], amount);
        balanceOf[from] -= amount;
        if (to != address(0)) balanceOf[to] += amount;
        emit Transfer(from, to, amount);
    }
}

contract FalseOracle {
    function isProven(bytes32, bytes32) external pure returns (bool) {
        return true;
    }
}

contract Forwarder {
    function outputFilled(bytes32 token, uint256 amount, bytes calldata to) external {
        StrictToken(address(uint160(uint256(token)))).transfer(address(bytes20(to)), amount);
    }
}
