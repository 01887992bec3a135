pragma solidity 0.8.26;

// Stand-ins for the Open Intents escrow, output settler and oracle, which no npm package has. They share the
// real contracts' interface and recorded behaviour, and none of their code. None has a constructor.

struct Output {
    bytes32 oracle;
    bytes32 settler;
    uint256 chainId;
    bytes32 token;
    uint256 amount;
    bytes32 recipient;
    bytes callbackData;
    bytes context;
}

struct Order {
    address user;
    uint256 nonce;
    uint256 originChainId;
    uint32 expires;
    uint32 fillDeadline;
    address inputOracle;
    uint256[2][] inputs;
    Output[] outputs;
}

error HasDirtyBits();
error WrongChain(uint256 named, uint256 actual);

function hashOf(Output calldata o) pure returns (bytes32) {
    bytes memory words = abi.encode(o.oracle, o.settler, o.chainId, o.token, o.amount, o.recipient);
    bytes memory callback = abi.encodePacked(uint16(o.callbackData.length), o.callbackData);
    return keccak256(abi.encodePacked(words, callback, uint16(o.context.length), o.context));
}

function fillClaim(bytes32 id, Output calldata output, bytes32 solver, uint32 time) pure returns (bytes32) {
    return keccak256(abi.encode("filled", id, hashOf(output), solver, time));
}

function nonFillClaim(bytes32 id, Output calldata output, uint32 deadline) pure returns (bytes32) {
    return keccak256(abi.encode("not filled", id, hashOf(output), deadline));
}

function wordOf(address account) pure returns (bytes32) {
    return bytes32(uint256(uint160(account)));
}

function truncated(bytes32 word) pure returns (address) {
    return address(uint160(uint256(word)));
}

function exactly(bytes32 word) pure returns (address) {
    if (uint256(word) >> 160 != 0) revert HasDirtyBits();
    return truncated(word);
}

/// Passes on a revert, and takes a token that returns nothing.
function callToken(address token, bytes memory data) {
    (bool done, bytes memory reply) = token.call(data);
    if (!done) {
        assembly { revert(add(reply, 32), mload(reply)) }
    }
    require(reply.length == 0 ? token.code.length > 0 : abi.decode(reply, (bool)), "transfer failed");
}

function pull(address token, address to, uint256 amount) {
    callToken(token, abi.encodeWithSignature("transferFrom(address,address,uint256)", msg.sender, to, amount));
}

function push(address token, address to, uint256 amount) {
    if (token != address(0)) return callToken(token, abi.encodeWithSignature("transfer(address,uint256)", to, amount));
    (bool done,) = to.call{value: amount}("");
    require(done, "payment failed");
}

interface OutputRecipient {
    function outputFilled(bytes32 token, uint256 amount, bytes calldata data) external;
}

/// Believes whoever calls it. The real oracle wants a Polymer proof of the far chain's log.
contract OracleStandIn {
    mapping(bytes32 oracle => mapping(bytes32 claim => bool)) public isProven;

    function attestFill(bytes32 id, Output calldata output, bytes32 solver, uint32 time) external {
        isProven[wordOf(address(this))][fillClaim(id, output, solver, time)] = true;
    }

    function attestNonFill(bytes32 id, Output calldata output, uint32 deadline) external {
        isProven[wordOf(address(this))][nonFillClaim(id, output, deadline)] = true;
    }
}

/// Holds an order's inputs until a solver claims them or they are refunded.
contract EscrowStandIn {
    enum Status { Unknown, Deposited, Claimed, Refunded }

    struct Fill {
        uint32 time;
        bytes32 solver;
    }

    event Open(bytes32 indexed id, Order order);
    event Finalised(bytes32 indexed id, bytes32 solver, bytes32 destination);
    event Refunded(bytes32 indexed id);

    error FillDeadlineAfterExpiry(uint32 fillDeadline, uint32 expires);
    error FilledTooLate(uint32 fillDeadline, uint32 time);
    error GovernanceFeeChangeNotReady();
    error GovernanceFeeTooHigh();
    error InvalidNativeValue(uint256 due, uint256 sent);
    error InvalidOrderStatus();
    error NotProven();
    error TimestampNotPassed();
    error TimestampPassed();
    error UserIsZero();

    /// anvil's account 6.
    address public constant owner = 0x976EA74026E726554dB657fA54763abd0C3a0aa9;

    mapping(bytes32 => Status) public orderStatus;
    uint64 public governanceFee;
    uint64 private nextFee;
    uint256 private nextFeeTime;

    function orderIdentifier(Order calldata o) public view returns (bytes32) {
        bytes memory head = abi.encodePacked(block.chainid, address(this), o.user, o.nonce);
        head = abi.encodePacked(head, o.expires, o.fillDeadline, o.inputOracle);
        return keccak256(abi.encodePacked(head, keccak256(abi.encodePacked(o.inputs)), abi.encode(o.outputs)));
    }

    function open(Order calldata order) external payable {
        if (order.originChainId != block.chainid) revert WrongChain(order.originChainId, block.chainid);
        if (order.user == address(0)) revert UserIsZero();
        if (order.fillDeadline <= block.timestamp || order.expires <= block.timestamp) revert TimestampPassed();
        if (order.fillDeadline > order.expires) revert FillDeadlineAfterExpiry(order.fillDeadline, order.expires);
        bytes32 id = orderIdentifier(order);
        advance(id, Status.Unknown, Status.Deposited);
        uint256 due;
        for (uint256 i; i < order.inputs.length; i++) {
            address token = exactly(bytes32(order.inputs[i][0]));
            if (token == address(0)) due += order.inputs[i][1];
            else pull(token, address(this), order.inputs[i][1]);
        }
        if (due != msg.value) revert InvalidNativeValue(due, msg.value);
        emit Open(id, order);
    }

    function finalise(Order calldata order, Fill[] calldata fills, bytes32 destination, bytes calldata) external {
        require(fills[0].solver == wordOf(msg.sender), "not the solver");
        bytes32 id = orderIdentifier(order);
        for (uint256 i; i < order.outputs.length; i++) {
            Fill calldata fill = fills[i];
            Output calldata output = order.outputs[i];
            if (fill.time > order.fillDeadline) revert FilledTooLate(order.fillDeadline, fill.time);
            requireProven(order, output, fillClaim(id, output, fill.solver, fill.time));
        }
        advance(id, Status.Deposited, Status.Claimed);
        release(order, truncated(destination), governanceFee);
        emit Finalised(id, fills[0].solver, destination);
    }

    function refund(Order calldata order) external {
        if (block.timestamp <= order.expires) revert TimestampNotPassed();
        giveBack(order);
    }

    function refundOnNonFill(Order calldata order, uint256 index) external {
        Output calldata output = order.outputs[index];
        requireProven(order, output, nonFillClaim(orderIdentifier(order), output, order.fillDeadline));
        giveBack(order);
    }

    function setGovernanceFee(uint64 fee) external {
        require(msg.sender == owner, "not the owner");
        if (fee > 0.05e18) revert GovernanceFeeTooHigh();
        (nextFee, nextFeeTime) = (fee, block.timestamp + 7 days);
    }

    function applyGovernanceFee() external {
        if (block.timestamp < nextFeeTime) revert GovernanceFeeChangeNotReady();
        governanceFee = nextFee;
    }

    function requireProven(Order calldata order, Output calldata output, bytes32 claim) private view {
        if (!OracleStandIn(order.inputOracle).isProven(output.oracle, claim)) revert NotProven();
    }

    function giveBack(Order calldata order) private {
        bytes32 id = orderIdentifier(order);
        advance(id, Status.Deposited, Status.Refunded);
        release(order, order.user, 0);
        emit Refunded(id);
    }

    function advance(bytes32 id, Status from, Status to) private {
        if (orderStatus[id] != from) revert InvalidOrderStatus();
        orderStatus[id] = to;
    }

    function release(Order calldata order, address to, uint256 feeRate) private {
        for (uint256 i; i < order.inputs.length; i++) {
            address token = truncated(bytes32(order.inputs[i][0]));
            uint256 fee = order.inputs[i][1] * feeRate / 1e18;
            if (fee > 0) push(token, owner, fee);
            push(token, to, order.inputs[i][1] - fee);
        }
    }
}

/// Pays outputs and records them. It knows nothing of orders, so it takes any id and any deadline.
contract OutputSettlerStandIn {
    event OutputFilled(bytes32 indexed id, bytes32 solver, uint32 time, Output output, uint256 paid);
    event OutputNotFilled(bytes32 indexed id, Output output, uint32 deadline);

    error AlreadyFilled();
    error ExclusiveTo(bytes32 solver);
    error FillDeadline();
    error FillDeadlineNotPassed();
    error InvalidContextDataLength();
    error NotImplemented();
    error WrongOutputSettler(bytes32 actual, bytes32 named);

    mapping(bytes32 id => mapping(bytes32 outputHash => bytes32)) private records;

    modifier until(uint48 deadline) {
        if (block.timestamp > deadline) revert FillDeadline();
        _;
        if (address(this).balance > 0) push(address(0), msg.sender, address(this).balance);
    }

    function getFillRecord(bytes32 id, bytes32 outputHash) external view returns (bytes32) {
        return records[id][outputHash];
    }

    function getFillRecord(bytes32 id, Output calldata output) public view returns (bytes32) {
        return records[id][hashOf(output)];
    }

    function fill(bytes32 id, Output calldata output, uint48 deadline, bytes calldata fillerData)
        external payable until(deadline) returns (bytes32)
    {
        return settle(id, output, bytes32(fillerData));
    }

    function fillOrderOutputs(bytes32 id, Output[] calldata outputs, uint48 deadline, bytes calldata fillerData)
        external payable until(deadline)
    {
        if (getFillRecord(id, outputs[0]) != 0) revert AlreadyFilled();
        for (uint256 i; i < outputs.length; i++) settle(id, outputs[i], bytes32(fillerData));
    }

    function emitNotFilled(bytes32 id, Output calldata output, uint32 deadline) external {
        requireOurs(output);
        if (block.timestamp <= deadline) revert FillDeadlineNotPassed();
        if (getFillRecord(id, output) != 0) revert AlreadyFilled();
        emit OutputNotFilled(id, output, deadline);
    }

    function settle(bytes32 id, Output calldata output, bytes32 solver) private returns (bytes32 record) {
        requireOurs(output);
        record = getFillRecord(id, output);
        if (record != 0) return record;
        record = keccak256(abi.encodePacked(solver, uint32(block.timestamp)));
        records[id][hashOf(output)] = record;

        uint256 paid = output.amount + premium(output.context, solver);
        address recipient = truncated(output.recipient);
        if (output.token == 0) push(address(0), recipient, paid);
        else pull(exactly(output.token), recipient, paid);
        if (output.callbackData.length > 0) {
            OutputRecipient(recipient).outputFilled(output.token, paid, output.callbackData);
        }
        emit OutputFilled(id, solver, uint32(block.timestamp), output, paid);
    }

    function requireOurs(Output calldata output) private view {
        if (output.chainId != block.chainid) revert WrongChain(output.chainId, block.chainid);
        if (output.settler != wordOf(address(this))) revert WrongOutputSettler(wordOf(address(this)), output.settler);
        exactly(output.oracle);
    }

    /// What a Dutch context adds to the amount. After its kind, a context has the solver[32] if it is exclusive,
    /// a start[4] unless it is plain, and a stop[4] and a slope[32] if it is Dutch.
    function premium(bytes calldata context, bytes32 solver) private view returns (uint256) {
        if (context.length == 0) return 0;
        bool exclusive = context[0] == 0xe0 || context[0] == 0xe1;
        bool dutch = context[0] == 0x01 || context[0] == 0xe1;
        if (!exclusive && !dutch && context[0] != 0) revert NotImplemented();
        uint256 at = exclusive ? 33 : 1;
        if (context.length != at + (dutch ? 40 : exclusive ? 4 : 0)) revert InvalidContextDataLength();
        if (!exclusive && !dutch) return 0;

        uint256 time = uint32(bytes4(context[at:]));
        if (block.timestamp >= time) time = block.timestamp;
        else if (exclusive && solver != bytes32(context[1:])) revert ExclusiveTo(bytes32(context[1:]));
        if (!dutch) return 0;
        uint256 stop = uint32(bytes4(context[at + 4:]));
        return stop > time ? (stop - time) * uint256(bytes32(context[at + 8:])) : 0;
    }
}
