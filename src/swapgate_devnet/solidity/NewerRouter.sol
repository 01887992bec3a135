pragma solidity 0.8.26;

struct PoolKey { address currency0; address currency1; uint24 fee; int24 tickSpacing; address hooks; }

/// What the stand-in reads of tokens, of V2's factory and pairs, and of V3's and V4's quoters.
interface Market {
    struct V3Terms { address sold; address bought; uint256 amount; uint24 fee; uint160 priceLimit; }
    struct V4Terms { PoolKey key; bool zeroForOne; uint128 amount; bytes hookData; }

    function balanceOf(address) external view returns (uint256);
    function getPair(address, address) external view returns (address);
    function getReserves() external view returns (uint256, uint256);
    function quoteExactInputSingle(V3Terms memory) external returns (uint256);
    function quoteExactOutputSingle(V3Terms memory) external returns (uint256);
    function quoteExactInputSingle(V4Terms memory) external returns (uint256);
    function quoteExactOutputSingle(V4Terms memory) external returns (uint256);
}

/// Stands in for Universal Router 2.1.2: rewrites its layout as 2.0's, and runs the real 2.0 code in place.
/// 2.0 has no price limits per hop, so each limited hop is quoted just before its command runs. A price is the
/// output for 1e36 of input, rounded down, and limits are in the order of trade, for an exact output too.
contract NewerRouter {
    struct Step { address currency; uint24 fee; int24 tickSpacing; address hooks; bytes hookData; }
    struct NewSingle { PoolKey key; bool zeroForOne; uint128 amount; uint128 limit; uint256 hopLimit; bytes hookData; }
    struct OldSingle { PoolKey key; bool zeroForOne; uint128 amount; uint128 limit; bytes hookData; }
    struct NewPath { address currency; Step[] path; uint256[] hopLimits; uint128 amount; uint128 limit; }
    struct OldPath { address currency; Step[] path; uint128 amount; uint128 limit; }

    error V2InvalidHopPriceLength();
    error V2TooLittleReceivedPerHop(uint256 hop, uint256 least, uint256 price);
    error V3HopPriceAndPathLengthMismatch();
    error V3TooLittleReceivedPerHop(uint256 hop, uint256 least, uint256 price);
    error V3TooMuchRequestedPerHop(uint256 hop, uint256 least, uint256 price);
    error InvalidHopPriceLength();
    error V4TooLittleReceivedPerHop(uint256 hop, uint256 least, uint256 price);
    error V4TooMuchRequestedPerHop(uint256 hop, uint256 least, uint256 price);
    error V4TooLittleReceivedPerHopSingle(uint256 least, uint256 price);
    error V4TooMuchRequestedPerHopSingle(uint256 least, uint256 price);

    uint256 private constant WHOLE_BALANCE = 1 << 255;
    address private immutable older;
    Market private immutable v2Factory;
    Market private immutable v3Quoter;
    Market private immutable v4Quoter;

    constructor(address router, Market factory, Market quoter3, Market quoter4) {
        (older, v2Factory, v3Quoter, v4Quoter) = (router, factory, quoter3, quoter4);
    }

    function execute(bytes memory commands, bytes[] memory inputs, uint256 deadline) public payable {
        uint256 done;
        for (uint256 i; i < commands.length; i++) {
            uint8 command = uint8(commands[i]) & 0x7f;
            require(command < 0x20, "stand-in: unknown command");
            bytes memory input = inputs[i];
            bool limited;
            if (command <= 0x01 || command == 0x08 || command == 0x09) {
                // 2.0 finds a V2 or V3 path by its offset and never reads the sixth input.
                (,,,,, uint256[] memory hopLimits) =
                    abi.decode(input, (address, uint256, uint256, uint256, bool, uint256[]));
                limited = hopLimits.length != 0;
            } else if (command == 0x07) {
                (address token, address to, uint256 portion) = abi.decode(input, (address, address, uint256));
                require(portion % 1e14 == 0, "stand-in: whole basis points only");
                commands[i] = (commands[i] & 0x80) | bytes1(0x06);
                inputs[i] = abi.encode(token, to, portion / 1e14);
            } else if (command == 0x10) {
                (inputs[i], limited) = rewriteV4(input);
            }
            if (limited) {
                runSome(commands, inputs, done, i, deadline);
                done = i;
                if (command == 0x10) checkV4(input);
                else if (command <= 0x01) checkV3(input, command == 0x00);
                else checkV2(input, command == 0x08);
            }
        }
        if (done == 0) run(abi.encodeWithSelector(0x3593564c, commands, inputs, deadline));
        else runSome(commands, inputs, done, commands.length, deadline);
    }

    function execute(bytes memory commands, bytes[] memory inputs) external payable {
        execute(commands, inputs, type(uint256).max);
    }

    /// The pools' callbacks, and ETH.
    fallback(bytes calldata data) external payable returns (bytes memory) {
        return run(data);
    }

    function rewriteV4(bytes memory plan) private pure returns (bytes memory, bool limited) {
        (bytes memory actions, bytes[] memory parameters) = abi.decode(plan, (bytes, bytes[]));
        for (uint256 i; i < actions.length; i++) {
            if (actions[i] == 0x06 || actions[i] == 0x08) {
                NewSingle memory s = abi.decode(parameters[i], (NewSingle));
                limited = limited || s.hopLimit != 0;
                parameters[i] = abi.encode(OldSingle(s.key, s.zeroForOne, s.amount, s.limit, s.hookData));
            } else if (actions[i] == 0x07 || actions[i] == 0x09) {
                NewPath memory p = abi.decode(parameters[i], (NewPath));
                limited = limited || p.hopLimits.length != 0;
                parameters[i] = abi.encode(OldPath(p.currency, p.path, p.amount, p.limit));
            }
        }
        return (abi.encode(actions, parameters), limited);
    }

    function checkV2(bytes memory input, bool exactIn) private view {
        (, uint256 amount,, address[] memory path,, uint256[] memory least) =
            abi.decode(input, (address, uint256, uint256, address[], bool, uint256[]));
        if (least.length + 1 != path.length) revert V2InvalidHopPriceLength();
        if (exactIn) amount = resolved(amount, path[0]);
        for (uint256 i = least.length; !exactIn && i > 0; i--) {
            (uint256 sold, uint256 bought,) = reserves(path[i - 1], path[i]);
            amount = sold * amount * 1000 / ((bought - amount) * 997) + 1;
        }
        for (uint256 i; i < least.length; i++) {
            (uint256 sold, uint256 bought, uint256 paidBefore) = reserves(path[i], path[i + 1]);
            amount += paidBefore;
            uint256 out = amount * 997 * bought / (sold * 1000 + amount * 997);
            uint256 price = priceOf(true, amount, out);
            if (price < least[i]) revert V2TooLittleReceivedPerHop(i, least[i], price);
            amount = out;
        }
    }

    /// An exact output's path is reversed.
    function checkV3(bytes memory input, bool exactIn) private {
        (, uint256 amount,, bytes memory path,, uint256[] memory least) =
            abi.decode(input, (address, uint256, uint256, bytes, bool, uint256[]));
        if (path.length != 20 + 23 * least.length) revert V3HopPriceAndPathLengthMismatch();
        for (uint256 i; i < least.length; i++) {
            Market.V3Terms memory terms = v3Hop(path, i, exactIn);
            terms.amount = resolved(amount, terms.sold);
            amount = exactIn ? v3Quoter.quoteExactInputSingle(terms) : v3Quoter.quoteExactOutputSingle(terms);
            uint256 price = priceOf(exactIn, terms.amount, amount);
            uint256 hop = exactIn ? i : least.length - 1 - i;
            if (price >= least[hop]) continue;
            if (exactIn) revert V3TooLittleReceivedPerHop(hop, least[hop], price);
            revert V3TooMuchRequestedPerHop(hop, least[hop], price);
        }
    }

    /// An open amount is taken to be what the action before it settled or traded.
    function checkV4(bytes memory plan) private {
        (bytes memory actions, bytes[] memory parameters) = abi.decode(plan, (bytes, bytes[]));
        uint256 open;
        for (uint256 i; i < actions.length; i++) {
            if (actions[i] == 0x06 || actions[i] == 0x08) {
                open = checkSingle(abi.decode(parameters[i], (NewSingle)), actions[i] == 0x06, open);
            } else if (actions[i] == 0x07 || actions[i] == 0x09) {
                open = checkPath(abi.decode(parameters[i], (NewPath)), actions[i] == 0x07, open);
            } else if (actions[i] == 0x0b) {
                (address currency, uint256 amount) = abi.decode(parameters[i], (address, uint256));
                open = resolved(amount, currency);
            }
        }
    }

    function checkSingle(NewSingle memory s, bool exactIn, uint256 amount) private returns (uint256 other) {
        if (s.amount != 0) amount = s.amount;
        other = quoteV4(Market.V4Terms(s.key, s.zeroForOne, uint128(amount), s.hookData), exactIn);
        uint256 price = priceOf(exactIn, amount, other);
        if (price >= s.hopLimit) return other;
        if (exactIn) revert V4TooLittleReceivedPerHopSingle(s.hopLimit, price);
        revert V4TooMuchRequestedPerHopSingle(s.hopLimit, price);
    }

    function checkPath(NewPath memory p, bool exactIn, uint256 amount) private returns (uint256) {
        if (p.hopLimits.length != 0 && p.hopLimits.length != p.path.length) revert InvalidHopPriceLength();
        if (p.amount != 0) amount = p.amount;
        for (uint256 i; i < p.path.length; i++) {
            uint256 hop = exactIn ? i : p.path.length - 1 - i;
            uint256 other = quoteV4(v4Hop(p.currency, p.path[hop], exactIn, amount), exactIn);
            uint256 price = priceOf(exactIn, amount, other);
            if (p.hopLimits.length != 0 && price < p.hopLimits[hop]) {
                if (exactIn) revert V4TooLittleReceivedPerHop(hop, p.hopLimits[hop], price);
                revert V4TooMuchRequestedPerHop(hop, p.hopLimits[hop], price);
            }
            (amount, p.currency) = (other, p.path[hop].currency);
        }
        return amount;
    }

    function quoteV4(Market.V4Terms memory terms, bool exactIn) private returns (uint256) {
        return exactIn ? v4Quoter.quoteExactInputSingle(terms) : v4Quoter.quoteExactOutputSingle(terms);
    }

    function v4Hop(address known, Step memory step, bool exactIn, uint256 amount)
        private pure returns (Market.V4Terms memory terms)
    {
        bool first = known < step.currency;
        terms.key = PoolKey(known, step.currency, step.fee, step.tickSpacing, step.hooks);
        if (!first) (terms.key.currency0, terms.key.currency1) = (step.currency, known);
        (terms.zeroForOne, terms.amount, terms.hookData) = (first == exactIn, uint128(amount), step.hookData);
    }

    function v3Hop(bytes memory path, uint256 i, bool exactIn) private pure returns (Market.V3Terms memory terms) {
        uint256 near;
        uint256 far;
        assembly {
            near := mload(add(add(path, 23), mul(23, i))) // ends with a token and a fee
            far := mload(add(add(path, 43), mul(23, i))) // ends with the next token
        }
        (terms.sold, terms.fee, terms.bought) = (address(uint160(near >> 24)), uint24(near), address(uint160(far)));
        if (!exactIn) (terms.sold, terms.bought) = (terms.bought, terms.sold);
    }

    function reserves(address sold, address bought) private view returns (uint256, uint256, uint256 surplus) {
        address pair = v2Factory.getPair(sold, bought);
        (uint256 first, uint256 second) = Market(pair).getReserves();
        if (sold > bought) (first, second) = (second, first);
        return (first, second, Market(sold).balanceOf(pair) - first);
    }

    function resolved(uint256 amount, address token) private view returns (uint256) {
        if (amount != WHOLE_BALANCE) return amount;
        return token == address(0) ? address(this).balance : Market(token).balanceOf(address(this));
    }

    function priceOf(bool exactIn, uint256 given, uint256 other) private pure returns (uint256) {
        return exactIn ? other * 1e36 / given : given * 1e36 / other;
    }

    function runSome(bytes memory commands, bytes[] memory inputs, uint256 from, uint256 to, uint256 deadline) private {
        (bytes memory some, bytes[] memory theirs) = (new bytes(to - from), new bytes[](to - from));
        for (uint256 i = from; i < to; i++) (some[i - from], theirs[i - from]) = (commands[i], inputs[i]);
        run(abi.encodeWithSelector(0x3593564c, some, theirs, deadline));
    }

    function run(bytes memory data) private returns (bytes memory) {
        (bool succeeded, bytes memory answer) = older.delegatecall(data);
        if (!succeeded) assembly { revert(add(answer, 32), mload(answer)) }
        return answer;
    }
}
