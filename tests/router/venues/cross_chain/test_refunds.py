import pytest

from swapgate_router.venues.cross_chain.refunds import covers


@pytest.mark.parametrize(
    ("transfer", "amount", "awaited", "is_ours"),
    [
        (120, 100, [60, 60], False),
        (120, 60, [100, 60], True),
        (120, 60, [60, 60], True),
        (60, 60, [60], True),
        (60, 100, [60], False),
        (130, 100, [60, 60], True),
    ],
)
def test_a_summed_refund_goes_to_the_deposits_that_add_up_to_it(transfer, amount, awaited, is_ours):
    assert covers(transfer, amount, awaited) is is_ours
