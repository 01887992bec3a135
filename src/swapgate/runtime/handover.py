"""How `swapgate up` gives a signer the passphrase, and a short text that outlives that signer's restarts.

Sockets carry both. Through /proc, another process of the user could open a pipe or a file that the signer
inherits, or trick `up` into opening one for it. Nobody can open a socket that way.
"""

import os
import socket
from dataclasses import dataclass, field

VARIABLE = "SWAPGATE_HANDOVER"
KEPT_BYTES = 200

_MOST_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class Handover:
    """The passphrase, and two joined sockets in whose queue the text waits."""

    passphrase: str = field(repr=False)
    ends: tuple[socket.socket, socket.socket] = field(default_factory=socket.socketpair)

    def as_input(self) -> socket.socket:
        """The standard input for a process that has VARIABLE set."""
        ours, theirs = socket.socketpair()
        with ours:
            text = self.passphrase.encode(errors="surrogateescape")
            socket.send_fds(ours, [text], [end.fileno() for end in self.ends])
        return theirs

    def read(self) -> bytes:
        return self._queued()[-KEPT_BYTES:]

    def write(self, text: bytes) -> None:
        """The old text leaves the queue only once the new one is in it."""
        self.ends[0].sendall(text.ljust(KEPT_BYTES))
        if older := len(self._queued()) - KEPT_BYTES:
            self.ends[1].recv(older)

    def close(self) -> None:
        for end in self.ends:
            end.close()

    def _queued(self) -> bytes:
        return self.ends[1].recv(_MOST_BYTES, socket.MSG_PEEK | socket.MSG_DONTWAIT)


def receive() -> Handover | None:
    """Call it only once the process is closed to debuggers."""
    if not os.environ.get(VARIABLE):
        return None
    with socket.socket(fileno=os.dup(0)) as stdin:
        text, descriptors, _, _ = socket.recv_fds(stdin, _MOST_BYTES, 2)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    first, second = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    return Handover(text.decode(errors="surrogateescape"), (first, second))
