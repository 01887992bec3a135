"""Permit2, as the hosted services read it and ask wallets to sign for it."""

from dataclasses import dataclass
from typing import Any

from eth_abi.abi import is_encodable

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.protocols.abi import Call, Function, MalformedData, encode
from swapgate_devnet.contracts import CONTRACTS
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted.structs import Struct, Structs, shown
from swapgate_devnet.hosted.terms import StatedTerms

_STRUCTS = Structs("""
    PermitSingle(PermitDetails details,address spender,uint256 sigDeadline)
    PermitDetails(address token,uint160 amount,uint48 expiration,uint48 nonce)
""")
_PERMIT = _STRUCTS.abi("PermitSingle")
_ALLOWANCE = Function("allowance(address,address,address)", "uint160,uint48,uint48")
_APPROVE = Function("approve(address,address,uint160,uint48)")
_NONCE_BITMAP = Function("nonceBitmap(address,uint256)", "uint256")
_PERMIT_SECONDS = 30 * 86_400
_SIGNATURE_SECONDS = 1800


@dataclass(frozen=True, slots=True)
class Permit:
    """Permit2's `PermitSingle`: an allowance that a wallet grants by signature."""

    token: Address
    amount: int
    expiration: int
    nonce: int
    spender: Address
    sig_deadline: int

    @property
    def struct(self) -> Struct:
        details = {field: getattr(self, field) for field in _STRUCTS.fields["PermitDetails"]}
        return {"details": details, "spender": self.spender, "sigDeadline": self.sig_deadline}

    def permit_data(self, chain_id: int) -> dict[str, Any]:
        return permit_data(chain_id, _STRUCTS.types("PermitSingle"), self.struct)

    def as_call(self) -> Call:
        return _APPROVE.call(CONTRACTS.permit2, self.token, self.spender, self.amount, self.expiration)

    def as_input(self, signature: bytes) -> bytes:
        """For the Universal Router's PERMIT2_PERMIT."""
        return encode([_PERMIT, "bytes"], [_STRUCTS.packed("PermitSingle", self.struct), signature])


def permit_data(chain_id: int, types: dict[str, Any], values: Struct) -> dict[str, Any]:
    """Typed data as the API gives it: with `values`, and with no `primaryType` or `EIP712Domain`."""
    domain = {"name": "Permit2", "chainId": chain_id, "verifyingContract": checksummed(CONTRACTS.permit2)}
    return {"domain": domain, "types": types, "values": shown(values)}


def needed_permit(devnet: Devnet, terms: StatedTerms, exact: bool, now: int) -> Permit | None:
    """For a month, and unless `exact` for any amount."""
    if terms.token_in == NATIVE:
        return None
    held = _ALLOWANCE.read(CONTRACTS.permit2, terms.swapper, terms.token_in, terms.spender)
    amount, expiration, nonce = devnet.read(held)
    if amount >= terms.most_in and expiration > now:
        return None
    amount = terms.most_in if exact else 2**160 - 1
    return Permit(
        terms.token_in, amount, now + _PERMIT_SECONDS, nonce, terms.spender, now + _SIGNATURE_SECONDS
    )


def read_permit(sent: dict[str, Any]) -> Permit:
    """From the `permitData` of a request."""
    try:
        values = sent["values"]
        details = values["details"]
        amount, expiration, nonce = (int(details[field]) for field in ("amount", "expiration", "nonce"))
        token, spender = details["token"].lower(), values["spender"].lower()
        permit = Permit(token, amount, expiration, nonce, spender, int(values["sigDeadline"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise MalformedData("permitData is not a PermitSingle") from None
    if not is_encodable(_PERMIT, _STRUCTS.packed("PermitSingle", permit.struct)):
        raise MalformedData("permitData has a value that does not fit its type")
    return permit


def nonce_is_spent(devnet: Devnet, owner: Address, nonce: int) -> bool:
    """An unordered nonce, which a fill and a cancellation spend alike."""
    word, bit = divmod(nonce, 256)
    return bool(devnet.read(_NONCE_BITMAP.read(CONTRACTS.permit2, owner, word)) >> bit & 1)
