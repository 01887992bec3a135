pragma solidity 0.8.26;

interface Mintable {
    function balanceOf(address owner) external view returns (uint256);
    function mint(address to, uint256 amount) external;
}

/// A middle token that works against the trade. It taxes V2 pairs, and whenever it moves it pays the wallet
/// something that the wallet was owed anyway, as the filler of an open order would.
contract Rogue {
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(address => uint256)) public allowance;
    mapping(address => bool) private taxed;
    address private wallet;
    Mintable private owedToken;
    uint256 public paid;

    function arm(address wallet_, Mintable owedToken_, address[] calldata pairs) external {
        (wallet, owedToken) = (wallet_, owedToken_);
        for (uint256 i; i < pairs.length; i++) taxed[pairs[i]] = true;
    }

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
    }

    function approve(address spender, uint256 amount) external returns (bool) {
        allowance[msg.sender][spender] = amount;
        return true;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        return transferFrom(msg.sender, to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) public returns (bool) {
        balanceOf[from] -= amount;
        balanceOf[to] += taxed[to] ? amount / 2 : amount;
        if (wallet != address(0)) {
            paid += 10 ether;
            owedToken.mint(wallet, 10 ether);
        }
        return true;
    }
}

/// An honest token until it is given a tax. A sale is a transfer from the wallet or the router, and a purchase
/// is any other.
contract Taxable {
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(address => uint256)) public allowance;
    address private wallet;
    address private router;
    uint256 private purchaseBps;
    uint256 private saleBps;

    function tax(address router_, uint256 purchaseBps_, uint256 saleBps_) external {
        (wallet, router, purchaseBps, saleBps) = (msg.sender, router_, purchaseBps_, saleBps_);
    }

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
    }

    function approve(address spender, uint256 amount) external returns (bool) {
        allowance[msg.sender][spender] = amount;
        return true;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        return pay(msg.sender, to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) external returns (bool) {
        allowance[from][msg.sender] -= amount;
        return pay(from, to, amount);
    }

    function pay(address from, address to, uint256 amount) private returns (bool) {
        balanceOf[from] -= amount;
        balanceOf[to] += amount - amount * (from == wallet || from == router ? saleBps : purchaseBps) / 10_000;
        return true;
    }
}

/// The wallet's code: makes one call, and measures what it did to every holder's balance of every token.
contract Probe {
    address private immutable router;
    address private immutable friend;
    address private immutable collector;
    address private immutable weth;
    address private immutable low;
    address private immutable high;
    Rogue private immutable rogue;

    constructor(address[7] memory at) {
        (router, friend, collector) = (at[0], at[1], at[2]);
        (weth, low, high, rogue) = (at[3], at[4], at[5], Rogue(at[6]));
    }

    receive() external payable {}

    function isValidSignature(bytes32, bytes calldata) external pure returns (bytes4) {
        return this.isValidSignature.selector;
    }

    function run(uint256 value, bytes calldata data, bool strayTokens, uint256 purchaseBps, uint256 saleBps)
        external
        returns (bool executed, int256[16] memory changes)
    {
        Taxable(high).tax(router, purchaseBps, saleBps);
        if (strayTokens) {
            Mintable(low).mint(router, 3 ether);
            Mintable(high).mint(router, 3 ether);
        }
        int256[16] memory before = balances();
        (executed,) = router.call{value: value}(data);
        if (!executed) return (false, changes);
        changes = balances();
        for (uint256 i; i < 16; i++) changes[i] -= before[i];
        changes[2] -= int256(rogue.paid());
    }

    function balances() private view returns (int256[16] memory all) {
        address[4] memory holders = [address(this), friend, collector, router];
        for (uint256 i; i < 4; i++) {
            all[4 * i] = int256(holders[i].balance);
            all[4 * i + 1] = int256(Mintable(weth).balanceOf(holders[i]));
            all[4 * i + 2] = int256(Mintable(low).balanceOf(holders[i]));
            all[4 * i + 3] = int256(Mintable(high).balanceOf(holders[i]));
        }
    }
}
