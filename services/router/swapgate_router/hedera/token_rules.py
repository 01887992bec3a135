"""What a token's issuer can do to stop a swap, in the catalogue's words."""

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_records import Holding, TokenInfo


def named(token: Token) -> str:
    return f"{token.label} ({token.hedera_id})"


def token_fault(token: Token, info: TokenInfo | None) -> SwapgateError | None:
    """Why nobody can swap it."""
    if info is None or info.deleted or not info.fungible:
        message = f"{named(token)} is deleted, or is no fungible token of this network."
        return SwapgateError(Code.TOKEN_NOT_FOUND, message)
    if info.has_custom_fees:
        return SwapgateError(
            Code.SAFETY_TOKEN_NOT_ALLOWED,
            f"{named(token)} has custom fees. SaucerSwap tests a swap's minimum before they are taken, "
            "so Swapgate does not trade it.",
        )
    if info.paused:
        message = f"{named(token)} is paused by its issuer, and cannot move until the pause ends."
        return SwapgateError(Code.SAFETY_SIMULATION_FAILED, message)
    return None


def holding_fault(token: Token, account: str, holding: Holding | None) -> SwapgateError | None:
    """Why this account can neither send nor receive it."""
    if holding and holding.frozen:
        problem = f"has frozen {account}"
    elif holding and holding.kyc_missing:
        problem = f"has not granted KYC to {account}"
    else:
        return None
    message = f"The issuer of {named(token)} {problem}, which can neither send nor receive it."
    return SwapgateError(Code.SAFETY_SIMULATION_FAILED, message)


def newcomer_fault(token: Token, account: str, info: TokenInfo | None) -> SwapgateError | None:
    """Why an association alone would not let the account receive it."""
    if info and info.frozen_by_default:
        need = "freezes every new holder, and must unfreeze"
    elif info and info.needs_kyc:
        need = "must grant KYC to"
    else:
        return None
    return SwapgateError(
        Code.SAFETY_SIMULATION_FAILED,
        f"The issuer of {named(token)} {need} {account} before it can receive any. "
        "Associate the token, then ask the issuer.",
    )
