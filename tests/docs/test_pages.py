"""What can be checked on every page without running anything."""

import re
import shlex
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
import typer

from swapgate_cli.app import build_app
from tests.harness.manual import PAGES, README, ROOT, anchors, links, steps

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# `operate` is what docs/deployment.md calls `swapgate` beside the signer.
CALL = re.compile(r"(?:^(?:\w+=\S* )*(?:\S*/)?|&& |\| )(?:swapgate|operate) ([^<>|&;]*)")


def broken_links(page):
    for link in links(page):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and not (target.exists() and (not url.fragment or url.fragment in anchors(target))):
            yield link


@cache
def root_command():
    return typer.main.get_command(build_app())


def unknown_words(line):
    """The commands and options in what follows `swapgate` that the program lacks."""
    command, words = root_command(), iter(shlex.split(re.sub(r"[\[\]]|\.\.\.", " ", line)))
    for word in words:
        options = {name: each for each in command.params for name in (*each.opts, *each.secondary_opts)}
        if word.startswith("-") and word != "--help":
            if not (option := options.get(word.partition("=")[0])):
                yield word
            elif not option.is_flag and "=" not in word:
                next(words, None)
        elif hasattr(command, "commands") and word not in ("--help", "COMMAND"):
            command = command.commands.get(word)
            if command is None:
                yield word
                return


@each_page
def test_links_and_anchors_resolve(page):
    assert list(broken_links(page)) == []


@each_page
def test_commands_and_options_exist(page):
    calls = [call for step in steps(page) if step.kind == "shell" for call in CALL.findall(step.text)]
    assert {call: unknown for call in calls if (unknown := list(unknown_words(call)))} == {}


@each_page
def test_make_targets_exist(page):
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    named = [step.text.split()[1] for step in steps(page) if step.text.startswith("make ")]
    assert set(named) <= set(targets)


@each_page
def test_swapgate_is_installed_from_the_checkout(page):
    assert not re.findall(r"swapgate\[[\w,-]+\]|pip install '?swapgate", page.read_text(encoding="utf-8"))


def test_the_readme_links_every_page():
    assert {ROOT / urlsplit(link).path for link in links(README)} >= set(PAGES) - {README}


def test_faults_would_be_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n\n[1](#a-b-c) [2](#a) [3](page.md#a-b-c) [4](gone.md)\n")
    assert list(broken_links(page)) == ["#a", "gone.md"]
    for line, unknown in {
        "swapgate swap 1 A B --chain base --exact-out": [],
        "A=1 swapgate swop": ["swop"],
        "cd x && swapgate keys make": ["make"],
        "operate ops --home x show ID --fast": ["--fast"],
    }.items():
        assert list(unknown_words(*CALL.findall(line))) == unknown
