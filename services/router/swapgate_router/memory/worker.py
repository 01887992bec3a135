"""The memory process. It answers lines of JSON on its standard input, a socket, and ends when that closes.

LanceDB is native code with threads of its own, takes seconds to import, and is not safe across a fork.
Here it can neither hold up the router nor take it down.
"""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from swapgate.core.learning_settings import LearningSettings
from swapgate_router.memory.folder import NewerFormat
from swapgate_router.memory.model import Cell, Episode, MemoryRecord, Recall
from swapgate_router.memory.store import MemoryStore

_LOOK_SECONDS = 0.5
_TEND_SECONDS = 2


class Question(MemoryRecord):
    """A message to the memory process. One of the three is set."""

    recall: Cell | None = None
    add: Episode | None = None
    has: str | None = None


class Answer(MemoryRecord):
    """A message from the memory process, in the order of the questions. One with `news` answers none."""

    news: Literal["ready", "cleared", "fault"] | None = None
    fault: str = ""
    recall: Recall | None = None
    stored: bool = False


class _Worker:
    def __init__(self, router: socket.socket, folder: Path, settings: LearningSettings) -> None:
        self._router, self._folder, self._settings = router, folder, settings
        self._store: MemoryStore | None = None
        self._fault = ""  # of LanceDB, which the other thread tends
        self._opened = threading.Event()
        self._sending = threading.Lock()

    def serve(self) -> None:
        threading.Thread(target=self._tend, daemon=True).start()
        self._router.settimeout(_LOOK_SECONDS)
        unread = b""
        while True:
            try:
                self._current()
            except Exception as error:
                self._send(Answer(news="fault", fault=_explained(error)))
            try:
                if not (data := self._router.recv(1 << 16)):
                    return
            except TimeoutError:
                continue
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                try:
                    answer = self._answer(Question.model_validate_json(line))
                except Exception as error:
                    answer = Answer(fault=_explained(error))
                self._send(answer)

    def _answer(self, question: Question) -> Answer:
        store = self._current()
        if question.has is not None:
            return Answer(stored=store.notes.has(question.has))
        if self._fault:
            return Answer(fault=self._fault)
        if question.add:
            store.add(question.add)
            return Answer(stored=True)
        return Answer(recall=question.recall and store.recall(question.recall, time.time()))

    def _current(self) -> MemoryStore:
        if (old := self._store) and old.notes.is_cleared:
            self._store, self._fault = None, ""
            old.close()
            self._send(Answer(news="cleared"))
        if not self._store:
            self._store = MemoryStore(self._folder, self._settings)
            self._opened.set()
        return self._store

    def _tend(self) -> None:
        ready = None
        while True:
            self._opened.wait(_TEND_SECONDS)
            self._opened.clear()
            if not (store := self._store):
                continue
            try:
                store.tend(time.time())
            except Exception as error:
                self._fault, ready = _explained(error), None
                self._send(Answer(news="fault", fault=self._fault))
                continue
            self._fault = ""
            if store.archive and ready is not store:
                ready = store
                self._send(Answer(news="ready"))

    def _send(self, answer: Answer) -> None:
        with self._sending:
            try:
                self._router.sendall(answer.model_dump_json().encode() + b"\n")
            except OSError:
                os._exit(0)  # or the tending thread would end alone, and leave half a line


def _explained(error: Exception) -> str:
    if isinstance(error, ImportError):
        return "LanceDB cannot be imported. In Swapgate's folder: pip install '.[learning]'."
    if isinstance(error, NewerFormat):
        return str(error)
    return f"{str(error)[:300]}. If this lasts, `swapgate memory clear` starts afresh."


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the router's to handle
    sys.setswitchinterval(0.0005)  # or each statement would wait 5 ms while the other thread imports
    folder, settings = Path(sys.argv[1]), LearningSettings.model_validate_json(sys.argv[2])
    with suppress(OSError), socket.socket(fileno=0) as router:
        _Worker(router, folder, settings).serve()
    os._exit(0)  # both stores survive an end in mid-write, and LanceDB's threads need not be waited for
