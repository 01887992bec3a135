"""A batch of reads is packed without eth-abi, and must agree with it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swapgate.protocols import multicall
from swapgate.protocols.abi import MalformedData, Read, encode
from swapgate.protocols.multicall import AGGREGATE

MULTICALL, TOKEN = "0x" + "ab" * 20, "0x" + "0c" * 20


@given(st.lists(st.tuples(st.booleans(), st.binary(max_size=70)), max_size=4))
def test_a_batch_is_packed_and_unpacked_as_by_eth_abi(calls):
    batch = multicall.outcomes(MULTICALL, [Read(TOKEN, data, bytes) for _, data in calls])
    assert batch.data == AGGREGATE.encode([(TOKEN, True, data) for _, data in calls])
    reply = encode(AGGREGATE.outputs, [calls])
    assert list(batch.parse(reply)) == calls
    for wrong in (reply[:-32], encode(AGGREGATE.outputs, [[*calls, (True, b"")]])):
        with pytest.raises(MalformedData):
            batch.parse(wrong)
