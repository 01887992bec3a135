"""Amounts as people say them, and the prices that are not good enough for one in dollars."""

from fractions import Fraction
from types import SimpleNamespace

import pytest

from swapgate.core.amounts import Measure, parse_asked, parse_limit
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.v1.discovery_pb2 import FindTokenResponse
from swapgate_router.api.amounts import read_amount

pytestmark = pytest.mark.quick

TOKEN = Token("0x" + "12" * 20, "TOK", 2)


@pytest.mark.parametrize(
    "text", ["$1,000.50", " $ 1000.5", "US$1.000,50", "1000.5usd", "USD 1 000.5", "1000,5 $"]
)
def test_dollars(text):
    asked = parse_asked(text)
    assert (asked.measure, asked.number) == (Measure.USD, Fraction("1000.5"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("$1,000", "Write $1000 or $1.000"),
        ("1,000 USD", "Write 1000 USD or 1.000 USD"),
        ("-$5", "negative"),
        ("100.1%", "more than the whole"),
        ("0%", "more than zero"),
        ("$", "empty"),
        ("$5%", "not a number"),
        ("100 USDC", "not a number"),
    ],
)
def test_what_is_refused_keeps_its_unit_in_the_advice(text, said):
    with pytest.raises(SwapgateError) as raised:
        parse_asked(text)
    assert raised.value.code is Code.INVALID_AMOUNT and said in raised.value.message


def test_a_limit_rounds_to_the_stricter_side():
    assert [parse_limit("1.005", TOKEN, is_minimum=each) for each in (True, False)] == [101, 100]


@pytest.mark.parametrize(
    ("figures", "said"),
    [
        ({"price_usd": ""}, "no pool"),
        ({"liquidity_usd": "999.9"}, "hold $999"),
        ({"price_age_seconds": 121}, "121 s old"),
        ({"price_usd": "2.49"}, "pool says $2.49 and the signer $3"),
        ({"price_usd": "3.61"}, "pool says $3.61 and the signer $3"),
    ],
)
async def test_dollars_need_a_fresh_price_from_a_deep_pool(devnet, figures, said):
    found = {"price_usd": "3", "liquidity_usd": "1000", "price_age_seconds": 120}

    async def ask(*_, **__):
        return FindTokenResponse(token=found)

    async def usd_price(*_):
        return Fraction(3)

    signer = SimpleNamespace(usd_price=usd_price)
    discovery = SimpleNamespace(ask=ask, stub=SimpleNamespace(FindToken=None))
    adapter = SimpleNamespace(
        chain=devnet.chain, oldest_price_seconds=120, quoter=SimpleNamespace(discovery=discovery)
    )
    assert await read_amount(adapter, signer, parse_asked("$100"), TOKEN, None) == 3333
    found |= figures
    with pytest.raises(SwapgateError) as raised:
        await read_amount(adapter, signer, parse_asked("$100"), TOKEN, None)
    assert raised.value.code is Code.USD_PRICE_UNAVAILABLE and said in raised.value.message
