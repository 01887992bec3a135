pragma solidity 0.8.26;

/// A token whose `transfer` never reverts, and always returns false.
contract Quiet {
    event Transfer(address indexed from, address indexed to, uint256 amount);

    enum Mode { Moves, MovesWithoutLog, MovesNothing, TakesDouble }

    string public constant name = "Quiet";
    string public constant symbol = "QUIET";
    uint8 public constant decimals = 18;
    uint256 public totalSupply;
    mapping(address => uint256) public balanceOf;
    Mode private mode;

    function mint(address to, uint256 amount) external {
        totalSupply += amount;
        balanceOf[to] += amount;
    }

    function setMode(Mode mode_) external {
        mode = mode_;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        if (mode == Mode.MovesNothing) return false;
        balanceOf[msg.sender] -= mode == Mode.TakesDouble ? 2 * amount : amount;
        balanceOf[to] += amount;
        if (mode != Mode.MovesWithoutLog) emit Transfer(msg.sender, to, amount);
        return false;
    }
}
