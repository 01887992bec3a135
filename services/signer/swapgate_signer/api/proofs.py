"""Checks that a request comes from someone who knows the passphrase, and limits the guesses."""

import asyncio
import hmac
import math
import secrets

from google.protobuf.message import Message

from swapgate.core import owner_proof
from swapgate.core.errors import Code, SwapgateError
from swapgate.runtime.guard import Context
from swapgate_signer.ledger.records import LedgerRecord
from swapgate_signer.ledger.writer import LedgerWriter
from swapgate_signer.signing.signer import Signer

MAX_FAILURES = 5
FAILURE_SECONDS = 60

_CHALLENGE_SECONDS = 60
_MAX_CHALLENGES = 1000


class Proofs:
    """The challenges that this signer has given out. A signer without keys asks for no proof."""

    def __init__(self, signer: Signer, passphrase: str) -> None:
        self._signer = signer
        self._passphrase = passphrase
        self.salt = signer.wallets[0].key.public_key if signer.wallets else b""
        self._key: asyncio.Future[bytes] | None = None
        self._given: dict[str, float] = {}

    def challenge(self) -> str:
        if len(self._given) >= _MAX_CHALLENGES:
            del self._given[next(iter(self._given))]
        self._given[challenge := secrets.token_hex(16)] = self._signer.clock.steady()
        return challenge

    async def require(self, rpc: str, request: Message, context: Context) -> None:
        if self.salt and not await self.is_owner(rpc, request, context):
            raise SwapgateError(Code.UNAUTHENTICATED, "Only the owner may do this, with the passphrase.")

    async def is_owner(self, rpc: str, request: Message, context: Context) -> bool:
        """False where no proof came. A wrong one is an error."""
        headers = dict(iter(context.invocation_metadata() or ()))
        if not self.salt or not (given := str(headers.get(owner_proof.HEADER, ""))):
            return False
        challenge = given.partition(".")[0]
        if self._signer.clock.steady() - self._given.pop(challenge, -math.inf) > _CHALLENGE_SECONDS:
            raise SwapgateError(Code.UNAUTHENTICATED, "The challenge is used up or too old. Try again.")
        self._key = self._key or asyncio.ensure_future(
            asyncio.to_thread(owner_proof.owner_key, self._passphrase, self.salt)
        )
        content = request.SerializeToString(deterministic=True)
        right = owner_proof.proof(await asyncio.shield(self._key), challenge, rpc, content)
        is_right = hmac.compare_digest(given.encode(), right.encode())
        if refusal := await self._signer.ledger.write(lambda writer: _attempt(writer, rpc, is_right)):
            raise refusal
        return True


def _attempt(writer: LedgerWriter, rpc: str, is_right: bool) -> SwapgateError | None:
    """The count is in the ledger, so that neither a restart nor another signer gives more guesses."""
    earlier = writer.recall("failures") or LedgerRecord("0", writer.now + FAILURE_SECONDS)
    if int(earlier.value) >= MAX_FAILURES:
        wait = math.ceil((earlier.lapses_at or 0) - writer.now)
        message = f"{MAX_FAILURES} wrong passphrases were tried within a minute. Try again in {wait} s."
        return SwapgateError(Code.OVERLOADED, message)
    if is_right:
        return None
    writer.remember("failures", record=earlier._replace(value=str(int(earlier.value) + 1)))
    writer.record({"event": "passphrase_refused", "summary": f"{rpc} was tried with a wrong passphrase."})
    message = "The passphrase is wrong. The signer knows the one that it was started with."
    return SwapgateError(Code.UNAUTHENTICATED, message)
