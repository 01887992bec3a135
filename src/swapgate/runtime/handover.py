"""How `swapgate up` gives a signer the passphrase, and a file that outlives that signer's restarts.

Both go through a socket. Another process of the user could open a pipe or an inherited file through /proc
while the signer is starting, but it cannot open a socket, nor what is on its way through one.
"""

import os
import socket
from dataclasses import dataclass, field

VARIABLE = "SWAPGATE_HANDOVER"

_MOST_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class Handover:
    """The passphrase, and the descriptor of a file that has no name."""

    passphrase: str = field(repr=False)
    descriptor: int

    def as_input(self) -> socket.socket:
        """The standard input for a process that has VARIABLE set."""
        ours, theirs = socket.socketpair()
        with ours:
            socket.send_fds(ours, [self.passphrase.encode(errors="surrogateescape")], [self.descriptor])
        return theirs


def receive() -> Handover | None:
    """Call it only once the process is closed to debuggers."""
    if not os.environ.get(VARIABLE):
        return None
    with socket.socket(fileno=os.dup(0)) as stdin:
        text, (descriptor,), _, _ = socket.recv_fds(stdin, _MOST_BYTES, 1)
    os.set_inheritable(descriptor, False)
    return Handover(text.decode(errors="surrogateescape"), descriptor)
