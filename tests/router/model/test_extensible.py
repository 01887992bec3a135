"""The venues' subclasses of the stored types read and write the JSON that a release wrote."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import ValidationError

import swapgate_router.router  # noqa: F401 (it brings in every venue)
from swapgate_router.pipeline.journal import decode, encode
from tests.router.pipeline.test_journal import STORED

JOURNAL = Path(__file__).parents[2] / "released/homes/e571951/sqlite/home/router/journal.db.sql"
VENUES_FIELDS = ("order", "intent", "cross_order", "ahead", "hedera", "placement")


def assert_kept(stored, written):
    """That release also wrote each venue's fields, empty, into the other venues' records."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            if value or key not in VENUES_FIELDS:
                assert_kept(value, written[key])
    elif isinstance(stored, list):
        for pair in zip(stored, written, strict=True):
            assert_kept(*pair)
    else:
        assert written == stored


def test_released_records_are_written_back_whole():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(JOURNAL.read_text(encoding="utf-8"))
        documents = [document for (document,) in database.execute("SELECT document FROM operations")]
    for document in documents:
        assert_kept(json.loads(document), json.loads(encode(decode(document))))
    assert {decode(each).plan.executor for each in documents} == {"evm", "hedera", "orders", "intents"}


def test_terms_of_an_unknown_kind_are_not_taken_for_others():
    with pytest.raises(ValidationError):
        decode(STORED.replace('"kind":"approval"', '"kind":"unknown"'))
