"""What the import rules cannot see: the words that a layer may use."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import swapgate_router

ROUTER = Path(swapgate_router.__file__).parent
SQL = re.compile(r'\.order_by|"order_id"')


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ("pipeline", "order|intent|hedera"),
        ("model", "order|intent|hedera"),
        ("api", r"hedera|isinstance\(.*Chain\)"),
    ],
)
def test_a_layer_knows_nothing_of_what_it_serves(layer, words):
    files = list((ROUTER / layer).glob("*.py"))
    pattern = re.compile(words, re.IGNORECASE)
    assert files
    assert [each.name for each in files if pattern.search(SQL.sub("", each.read_text()))] == []


def test_each_public_class_has_a_name_of_its_own_and_a_docstring():
    nodes = (node for file in ROUTER.rglob("*.py") for node in ast.parse(file.read_text()).body)
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
    assert [name for name, count in Counter(each.name for each in classes).items() if count > 1] == []
    assert [each.name for each in classes if not ast.get_docstring(each)] == []
