"""Which logs and storage slots a query to the mirror node selects, and which queries it refuses."""

import gzip
import json
import operator
import re
from collections.abc import Iterable

from swapgate.core.addresses import Address
from swapgate.protocols.abi import from_hex
from swapgate_devnet.hedera.history import SECOND, Block, ContractLog
from swapgate_devnet.hedera.ledger import HederaState
from swapgate_devnet.hedera.mirror_calls import MirrorError

COMPARISONS = {"eq": operator.eq, "ne": operator.ne, "gt": operator.gt, "lt": operator.lt}
COMPARISONS |= {"gte": operator.ge, "lte": operator.le}

Query = dict[str, list[str]]

_TOPIC_SPAN = 7 * 86_400 * SECOND
_HEX = "(?:0x)?[0-9A-Fa-f]{1,64}"
_PATTERNS = {"timestamp": r"\d{1,10}(?:\.\d{1,9})?", "index": r"\d{1,10}", "slot": _HEX}


def matching_logs(logs: Iterable[ContractLog], query: Query) -> list[ContractLog]:
    """A bound on `index` holds only at the timestamp of the same side, so that it can continue a page."""
    times, indexes = _bounds(query, "timestamp"), _bounds(query, "index")
    for side in indexes:
        if "eq" not in times and f"{side[:2]}e" not in times:
            raise MirrorError(
                400, f"index with {side} needs timestamp with eq, or an inclusive bound on its side"
            )
    topics = {at: _topics(query, f"topic{at}") for at in range(4) if f"topic{at}" in query}
    if topics and "eq" not in times:
        _check_span(times)
    hashes = [each.removeprefix("eq:").removeprefix("0x")[:64] for each in query.get("transaction.hash", ())]

    def matches(log: ContractLog) -> bool:
        return (
            all(COMPARISONS[side](log.at, bound) for side, bound in times.items())
            and all(
                COMPARISONS[side](log.index, bound) or log.at != times.get("eq", times.get(f"{side[:2]}e"))
                for side, bound in indexes.items()
            )
            and all(
                at < len(log.topics) and int(log.topics[at], 16) in wanted for at, wanted in topics.items()
            )
            and all(log.transaction_hash[2:] == each.lower() for each in hashes)
        )

    return list(filter(matches, logs))


def matching_slots(
    ledger: HederaState, contract: Address, query: Query, head: Block
) -> tuple[Block, list[tuple[int, int]]]:
    """The block that was read, and each slot that holds something, with its value."""
    block, conditions = head, _conditions(query, "slot")
    if (moment := dict(_conditions(query, "timestamp")).get("eq")) is not None:
        earlier = (each for each in reversed(ledger.history.blocks[: head.number]) if each.at <= moment)
        block = next(earlier, ledger.history.blocks[0])
    slots = {bound for side, bound in conditions if side == "eq"}
    if not slots:  # anvil lists an account's slots only in a dump
        accounts = json.loads(gzip.decompress(from_hex(ledger.rpc("anvil_dumpState"))))["accounts"]
        slots = {int(key, 16) for key in accounts[contract]["storage"]}
    rows = [
        (slot, int(ledger.rpc("eth_getStorageAt", contract, hex(slot), hex(block.evm_block)), 16))
        for slot in slots
        if all(side == "eq" or COMPARISONS[side](slot, bound) for side, bound in conditions)
    ]
    return block, [row for row in rows if row[1]]


def _conditions(query: Query, name: str) -> list[tuple[str, int]]:
    found = []
    for text in query.get(name, ()):
        if not (match := re.fullmatch(f"(?:(eq|gte?|lte?):)?({_PATTERNS[name]})", text)):
            raise MirrorError(400, f"Invalid parameter: {name}")
        whole, _, fraction = match[2].partition(".")
        value = (
            int(whole + fraction.ljust(9, "0"))
            if name == "timestamp"
            else int(whole, 16 if name == "slot" else 10)
        )
        found.append((match[1] or "eq", value))
    return found


def _bounds(query: Query, name: str) -> dict[str, int]:
    conditions = _conditions(query, name)
    sides = [side[:2] for side, _ in conditions]
    if len(set(sides)) < len(sides) or ("eq" in sides and len(sides) > 1):
        raise MirrorError(400, f"{name} takes one eq, or at most one lower and one upper bound")
    return dict(conditions)


def _topics(query: Query, name: str) -> set[int]:
    if not all(re.fullmatch(_HEX, text) for text in query[name]):
        raise MirrorError(400, f"Invalid parameter: {name}")
    return {int(text, 16) for text in query[name]}


def _check_span(times: dict[str, int]) -> None:
    if len(times) < 2:
        cause = "Timestamp range must have gt (or gte) and lt (or lte), or eq operator"
        cause = cause if times else "No timestamp range or eq operator provided"
    else:
        first = times["gte"] if "gte" in times else times["gt"] + 1
        last = times["lte"] if "lte" in times else times["lt"] - 1
        if 0 < last - first + 1 <= _TOPIC_SPAN:
            return
        cause = "Timestamp range by the lower and upper bounds must be positive and within 7d"
    raise MirrorError(400, f"Cannot search topics without a valid timestamp range: {cause}")
