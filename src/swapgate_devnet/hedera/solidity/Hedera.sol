pragma solidity 0.8.26;

TokenService constant SERVICE = TokenService(address(0x167));

/// One of Hedera's response codes.
error Status(int32 code);

/// Burns about 700,000 gas, by growing memory. That is five US cents at Hedera's gas price.
function chargeFiveCents() pure {
    assembly { mstore(582000, 1) }
}

interface Pool {
    function token0() external view returns (address);
    function token1() external view returns (address);
    function mint(address, int24, int24, uint128, bytes calldata) external;
    function burn(int24, int24, uint128) external;
    function collect(address, int24, int24, uint128, uint128) external;
    function swap(address, bool, int256, uint160, bytes calldata) external;
}

interface Pair {
    function token0() external view returns (address);
    function token1() external view returns (address);
    function getReserves() external view returns (uint256, uint256);
    function transfer(address, uint256) external;
    function mint(address) external;
    function burn(address) external;
    function swap(uint256, uint256, address, bytes calldata) external;
}

/// Hedera's rules for tokens. They are all EVM state, so that a lagging mirror can read an older block.
/// It is also every token's treasury, which makes what it needs, and the market's other traders.
contract TokenService {
    struct Account {
        bool exists;
        bool goesByAlias;
        int32 slots;
        int32 slotsUsed;
    }

    struct Holding {
        address token;
        bool automatic;
        bool frozen;
        uint256 balance;
    }

    struct Allowance {
        address token;
        address spender;
        uint256 amount;
        uint256 granted;
    }

    struct Rules {
        bool paused;
        uint16 feeBps;
        uint256 maxSupply;
    }

    uint256 private constant INT64_MAX = 2 ** 63 - 1;

    /// Slot 0. The mirror node sets it while it simulates.
    uint256 private simulating;
    address private immutable network = msg.sender;
    address private trading;
    mapping(address => Account) private accounts;
    mapping(address => Rules) public rules;
    mapping(address => uint256) public supply;
    mapping(address owner => mapping(address token => Holding)) private holdings;
    mapping(address owner => address[]) private held;
    mapping(address owner => mapping(bytes32 => Allowance)) private allowances;
    mapping(address owner => bytes32[]) private approved;

    modifier onlyNetwork() {
        require(msg.sender == network);
        _;
    }

    function check(bool condition, int32 code) private pure {
        if (!condition) revert Status(code);
    }

    function createAccount(address owner, address longZero, int32 slots) external onlyNetwork {
        accounts[owner] = Account(true, false, slots, 0);
        if (owner != longZero) accounts[longZero].goesByAlias = true;
    }

    function setRules(address token, Rules calldata newRules) external onlyNetwork {
        rules[token] = newRules;
    }

    function freeze(address token, address owner, bool frozen) external onlyNetwork {
        check(holdings[owner][token].token != address(0), 184);
        holdings[owner][token].frozen = frozen;
    }

    function associate(address owner, address[] calldata tokens) external onlyNetwork {
        for (uint256 i; i < tokens.length; i++) {
            check(!rules[tokens[i]].paused, 265);
            check(holdings[owner][tokens[i]].token == address(0), 194);
            hold(owner, tokens[i], false);
        }
    }

    function approveAll(address owner, Allowance[] calldata wanted) external onlyNetwork {
        for (uint256 i; i < wanted.length; i++) grant(wanted[i].token, owner, wanted[i].spender, wanted[i].amount);
    }

    function adjust(address[] calldata tokens, address[] calldata owners, int256[] calldata changes) external onlyNetwork {
        for (uint256 i; i < tokens.length; i++) {
            if (changes[i] < 0) debit(tokens[i], owners[i], uint256(-changes[i]));
            else credit(tokens[i], owners[i], uint256(changes[i]));
        }
    }

    function mint(address token, address owner, uint256 amount) external onlyNetwork {
        issue(token, owner, amount);
    }

    function addLiquidity(Pool pool, int24 lower, int24 upper, uint128 liquidity) external onlyNetwork {
        trading = address(pool);
        pool.mint(address(this), lower, upper, liquidity, "");
    }

    function swap(Pool pool, bool down, int256 amount) external onlyNetwork {
        trading = address(pool);
        pool.swap(address(this), down, amount, down ? 4295128740 : 1461446703485210103287273052203988822378723970341, "");
    }

    function removeLiquidity(Pool pool, int24 lower, int24 upper, uint128 liquidity) external onlyNetwork {
        pool.burn(lower, upper, liquidity);
        pool.collect(address(this), lower, upper, type(uint128).max, type(uint128).max);
    }

    function addToPair(Pair pair, uint256 amount0, uint256 amount1) external onlyNetwork {
        issue(pair.token0(), address(pair), amount0);
        issue(pair.token1(), address(pair), amount1);
        pair.mint(address(this));
    }

    function removeFromPair(Pair pair, uint256 liquidity) external onlyNetwork {
        pair.transfer(address(pair), liquidity);
        pair.burn(address(this));
    }

    function swapOnPair(Pair pair, bool down, uint256 amount) external onlyNetwork {
        (uint256 sold, uint256 bought) = pair.getReserves();
        if (!down) (sold, bought) = (bought, sold);
        uint256 paid = amount * 997 * bought / (sold * 1000 + amount * 997);
        issue(down ? pair.token0() : pair.token1(), address(pair), amount);
        pair.swap(down ? 0 : paid, down ? paid : 0, address(this), "");
    }

    function uniswapV3MintCallback(uint256 owed0, uint256 owed1, bytes calldata) external {
        uniswapV3SwapCallback(int256(owed0), int256(owed1), msg.data);
    }

    function uniswapV3SwapCallback(int256 owed0, int256 owed1, bytes calldata) public {
        require(msg.sender == trading);
        if (owed0 > 0) issue(Pool(msg.sender).token0(), msg.sender, uint256(owed0));
        if (owed1 > 0) issue(Pool(msg.sender).token1(), msg.sender, uint256(owed1));
    }

    // A token calls the next three, about itself.

    function approve(address owner, address spender, uint256 amount) external {
        grant(msg.sender, owner, spender, amount);
    }

    /// Address zero mints or burns.
    function move(address spender, address from, address to, uint256 amount) external returns (uint256 fee) {
        address token = msg.sender;
        check(amount <= INT64_MAX, 48);
        if (spender != from && simulating == 0) {
            Allowance storage allowed = allowances[from][keccak256(abi.encode(token, spender))];
            check(allowed.amount > 0, 292);
            check(allowed.amount >= amount, 293);
            allowed.amount -= amount;
        }
        debit(token, from, amount);
        fee = amount * rules[token].feeBps / 10_000;
        if (credit(token, to, amount - fee)) chargeFiveCents();
    }

    function changeSupply(address owner, int256 change) external {
        if (change > 0) return issue(msg.sender, owner, uint256(change));
        debit(msg.sender, owner, uint256(-change));
        supply[msg.sender] -= uint256(-change);
    }

    function requireAccount(address owner) public view {
        check(!accounts[owner].goesByAlias, 282);
        check(accounts[owner].exists, 15);
    }

    function balanceOf(address token, address owner) external view returns (uint256) {
        return holdings[owner][token].balance;
    }

    function allowance(address token, address owner, address spender) external view returns (uint256) {
        return allowances[owner][keccak256(abi.encode(token, spender))].amount;
    }

    function holdingsOf(address owner) external view returns (Holding[] memory list) {
        list = new Holding[](held[owner].length);
        for (uint256 i; i < list.length; i++) list[i] = holdings[owner][held[owner][i]];
    }

    function allowancesOf(address owner) external view returns (Allowance[] memory list) {
        list = new Allowance[](approved[owner].length);
        for (uint256 i; i < list.length; i++) list[i] = allowances[owner][approved[owner][i]];
    }

    function grant(address token, address owner, address spender, uint256 amount) private {
        check(amount <= INT64_MAX, 48);
        check(rules[token].maxSupply == 0 || amount <= rules[token].maxSupply, 289);
        check(holdings[owner][token].token != address(0), 184);
        requireAccount(spender);
        bytes32 key = keccak256(abi.encode(token, spender));
        if (allowances[owner][key].token == address(0)) approved[owner].push(key);
        allowances[owner][key] = Allowance(token, spender, amount, amount);
    }

    function hold(address owner, address token, bool automatic) private {
        holdings[owner][token] = Holding(token, automatic, false, 0);
        held[owner].push(token);
    }

    function issue(address token, address owner, uint256 amount) private {
        supply[token] += amount;
        check(supply[token] <= INT64_MAX, 182);
        credit(token, owner, amount);
    }

    function debit(address token, address owner, uint256 amount) private {
        requireAccount(owner);
        Holding storage holding = holdings[owner][token];
        check(!rules[token].paused, 265);
        check(holding.token != address(0), 184);
        check(!holding.frozen, 165);
        check(holding.balance >= amount, 178);
        holding.balance -= amount;
    }

    function credit(address token, address owner, uint256 amount) private returns (bool tookSlot) {
        if (owner == address(this)) return false;
        requireAccount(owner);
        Holding storage holding = holdings[owner][token];
        check(!rules[token].paused, 265);
        if (holding.token == address(0)) {
            Account storage account = accounts[owner];
            check(account.slots != 0, 184);
            check(account.slots < 0 || account.slotsUsed < account.slots, 262);
            account.slotsUsed++;
            hold(owner, token, true);
            tookSlot = true;
        }
        check(!holding.frozen, 165);
        holding.balance += amount;
    }
}

/// The ERC-20 face that Hedera gives each of its tokens.
contract HederaToken {
    event Transfer(address indexed from, address indexed to, uint256 amount);
    event Approval(address indexed owner, address indexed spender, uint256 amount);

    string public name;
    string public symbol;
    uint8 public immutable decimals;

    constructor(string memory name_, string memory symbol_, uint8 decimals_) {
        name = name_;
        symbol = symbol_;
        decimals = decimals_;
    }

    function totalSupply() external view returns (uint256) {
        return SERVICE.supply(address(this));
    }

    function balanceOf(address owner) external view returns (uint256) {
        return SERVICE.balanceOf(address(this), owner);
    }

    function allowance(address owner, address spender) external view returns (uint256) {
        return SERVICE.allowance(address(this), owner, spender);
    }

    function approve(address spender, uint256 amount) external returns (bool) {
        SERVICE.approve(msg.sender, spender, amount);
        chargeFiveCents();
        emit Approval(msg.sender, spender, amount);
        return true;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        return transferFrom(msg.sender, to, amount);
    }

    function transferFrom(address from, address to, uint256 amount) public returns (bool) {
        uint256 fee = SERVICE.move(msg.sender, from, to, amount);
        if (fee > 0) emit Transfer(from, address(SERVICE), fee);
        emit Transfer(from, to, amount - fee);
        return true;
    }
}

/// Uniswap's routers wrap through the token itself, so this one also does the WHBAR contract's work.
contract WrappedHbar is HederaToken("Wrapped Hbar", "WHBAR", 8) {
    address private immutable router;
    address private immutable v1Router;

    constructor(address router_, address v1Router_) {
        router = router_;
        v1Router = v1Router_;
    }

    modifier onlyRouters() {
        require(msg.sender == router || msg.sender == v1Router);
        _;
    }

    function deposit() external payable onlyRouters {
        SERVICE.changeSupply(msg.sender, int256(msg.value));
        emit Transfer(address(0), msg.sender, msg.value);
    }

    function withdraw(uint256 amount) external onlyRouters {
        SERVICE.changeSupply(msg.sender, -int256(amount));
        chargeFiveCents();
        emit Transfer(msg.sender, address(0), amount);
        (bool paid,) = msg.sender.call{value: amount}("");
        require(paid);
    }
}

/// Gives Uniswap's SwapRouter the ABI of SaucerSwap's.
contract RouterFront {
    /// SwapRouter's only slot, which its constructor sets.
    uint256 private amountInCached = type(uint256).max;
    address private immutable stock;
    address public immutable WHBAR;
    address public immutable whbar;

    constructor(address stock_, address wrapper, address token) {
        stock = stock_;
        WHBAR = wrapper;
        whbar = token;
    }

    fallback(bytes calldata data) external payable returns (bytes memory) {
        bytes4 selector = bytes4(data);
        bool unwrap = selector == 0x5fb043af || selector == 0x61039310;
        // WETH9(), the two ways to unwrap it, and the four selfPermit functions.
        require(selector != 0x4aa4a4fc && selector != 0x49404b7c && selector != 0x9b2c0a37);
        require(selector != 0xf3995c67 && selector != 0xc2e3140a && selector != 0x4659a494 && selector != 0xa4a78f0c);
        if (unwrap) SERVICE.requireAccount(abi.decode(data[36:68], (address)));
        (bool success, bytes memory output) = stock.delegatecall(
            unwrap ? bytes.concat(selector == 0x5fb043af ? bytes4(0x49404b7c) : bytes4(0x9b2c0a37), data[4:]) : data
        );
        if (!success) {
            assembly { revert(add(output, 32), mload(output)) }
        }
        return output;
    }
}

/// Gives Uniswap's Router02 the ABI and the revert texts of SaucerSwap V1's.
contract V1RouterFront {
    address private immutable stock;
    address public immutable WHBAR;
    address public immutable whbar;

    constructor(address stock_, address wrapper, address token) {
        stock = stock_;
        WHBAR = wrapper;
        whbar = token;
    }

    function says(bytes memory output, string memory text) private pure returns (bool) {
        return keccak256(output) == keccak256(abi.encodeWithSignature("Error(string)", text));
    }

    fallback(bytes calldata data) external payable returns (bytes memory) {
        bytes4 selector = bytes4(data);
        require(selector != 0xad5c4648); // WETH()
        (bool success, bytes memory output) = stock.delegatecall(data);
        if (!success) {
            require(
                !says(output, "TransferHelper: TRANSFER_FROM_FAILED") && !says(output, "UniswapV2: TRANSFER_FAILED"),
                "Safe token transfer failed!"
            );
            assembly { revert(add(output, 32), mload(output)) }
        }
        // The three swaps that pay out HBAR.
        if (selector == 0x18cbafe5 || selector == 0x4a25d94a || selector == 0x791ac947) {
            try SERVICE.requireAccount(abi.decode(data[100:132], (address))) {}
            catch { revert("hbar could not be sent"); }
        }
        return output;
    }
}
