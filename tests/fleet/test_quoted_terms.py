"""What a quote's id carries from one router to another."""

import pytest

from swapgate.core.addresses import NATIVE
from swapgate_router.api.trades import VERSIONS
from swapgate_router.fleet.quote_ids import QuotedTerms


@pytest.mark.parametrize("gasless", [False, True])
def test_every_routing_preference_is_carried(gasless):
    for versions in VERSIONS.values():
        terms = QuotedTerms(295, NATIVE, NATIVE, 7, True, 50, versions, gasless, 6, 2**32, True, False)
        assert QuotedTerms.decode(terms.encode()) == terms
