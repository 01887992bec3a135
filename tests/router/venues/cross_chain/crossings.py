"""Short ways to send money across, and to see where it is."""

from contextlib import contextmanager

from swapgate.v1 import intent_pb2 as pb
from swapgate.v1 import operation_pb2, signer_admin_pb2
from tests.harness.stack import wait_for
from tests.harness.trading import steps

ORDER, ACROSS, API = pb.INTENT_PATH_ERC7683, pb.INTENT_PATH_ACROSS, pb.INTENT_PATH_TRADING_API
ESCROW, BEST = pb.INTENT_PATH_OPEN_INTENTS, pb.INTENT_PATH_UNSPECIFIED
PATHS = {"erc7683": ORDER, "across": ACROSS, "api": API}


def request(path=ORDER, token_out="WETH", amount="1000", token_in="USDC", **fields):
    fields = {"source_chain": "devnet", "destination_chain": "devnet-b"} | fields
    return pb.SubmitCrossChainIntentRequest(
        path=path, token_in=token_in, token_out=token_out, amount=amount, **fields
    )


def submit(stack, *arguments, **fields):
    return stack.router.SubmitCrossChainIntent(request(*arguments, **fields), timeout=120)


def look(stack, intent_id):
    return stack.router.GetCrossChainIntentStatus(pb.GetCrossChainIntentStatusRequest(intent_id=intent_id))


def outcome(stack, intent_id):
    return wait_for(lambda: (s := look(stack, intent_id)).status != pb.INTENT_STATUS_PENDING and s, "its end")


def standing(reply):
    return (
        pb.IntentStatus.Name(reply.status).removeprefix("INTENT_STATUS_"),
        operation_pb2.OperationStatus.Name(reply.operation_status).removeprefix("OPERATION_STATUS_"),
    )


def where(funds):
    place = operation_pb2.FundsPlace.Name(funds.place).removeprefix("FUNDS_PLACE_")
    return funds.chain, funds.token.symbol, raw(funds.token), place


def raw(amount):
    return int(amount.amount_raw)


def trades(reply):
    """The steps that move money."""
    return [step for step in steps(reply) if step[0] in ("swap", "deposit", "fill")]


def holdings(cross):
    """Every balance of the wallet, by chain and symbol."""
    return {
        (chain.name, token.symbol): chain.balance(token.address, chain.wallet)
        for chain in cross.chains
        for token in (
            chain.chain.native,
            *(chain.tokens[symbol] for symbol in ("WETH", "USDC", "USDT", "DAI")),
        )
    }


def changes(cross, before, *replies):
    """Apart from the gas of the intents' own transactions."""
    after, chains = holdings(cross), {chain.name: chain for chain in cross.chains}
    for step in (step for reply in replies for step in reply.steps):
        if step.mined_tx_hash and step.name != "fill":
            receipt = chains[step.chain].rpc("eth_getTransactionReceipt", step.mined_tx_hash)
            after[step.chain, "ETH"] += int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16)
    return {key: after[key] - held for key, held in before.items() if after[key] != held}


@contextmanager
def policy(stack, edit, undo):
    def apply(change):
        stack.edit_policy(change)
        stack.admin.ReloadPolicy(signer_admin_pb2.ReloadPolicyRequest())

    apply(edit)
    try:
        yield
    finally:
        apply(undo)
