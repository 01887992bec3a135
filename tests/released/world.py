"""What a stored home trades on: two EVM chains with their stand-ins, and the Hedera simulator."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from swapgate.core.addresses import Address
from swapgate.core.tokens import Token
from swapgate_devnet import start_devnet
from swapgate_devnet.accounts import COSIGNER_KEY
from swapgate_devnet.hedera import start_hedera_devnet
from swapgate_devnet.hosted import start_cross_chain

# Neither depends on how a release builds its devnet, so a later one can mine stored transactions again.
UNPRICED = Token(Address("0x" + "5e" * 20), "MEME", 18)
_LAST_SET_UP_BLOCK = 1000

HEDERA_ACCOUNT = "0.0.9000900"
HEDERA_KEY = COSIGNER_KEY

_ORDERS = "/dutch-auction/order"


class Chains:
    """The EVM chains, with both fillers stopped, so that an order and an intent stay open."""

    def __init__(self, cross):
        self.cross, self.devnet = cross, cross.devnet
        cross.filler.stop()
        cross.hosted.filler.stop()
        self.devnet.deploy_token(UNPRICED.symbol, at=UNPRICED.address)
        self.devnet.create_pool(3, UNPRICED, 10**24, self.devnet.tokens["USDC"], 10**12)
        self.devnet.mint(UNPRICED, self.devnet.wallet, 10**21)
        for chain in cross.chains:
            chain.mine(_LAST_SET_UP_BLOCK - chain.block_number())

    def history(self):
        """Each block since the set-up, and the orders that the order service has been sent."""
        posted = [each.json for each in self.cross.hosted.order_service.log if each.request.path == _ORDERS]
        return {"blocks": {chain.name: _blocks(chain) for chain in self.cross.chains}, "orders": posted}

    def mine_again(self, history):
        for chain in self.cross.chains:
            for block in history["blocks"][chain.name]:
                chain.rpc("evm_setNextBlockTimestamp", block["time"])
                if raw := block.get("transaction"):
                    receipt = chain.rpc("eth_getTransactionReceipt", chain.rpc("eth_sendRawTransaction", raw))
                    assert receipt["status"] == "0x1", "a stored transaction reverts on today's devnet"
                else:
                    chain.mine()

    def post_again(self, history):
        service = urlsplit(self.cross.hosted.order_service_url).netloc
        for order in history["orders"]:
            with closing(HTTPConnection(service)) as http:
                http.request("POST", _ORDERS, json.dumps(order), {"Content-Type": "application/json"})
                reply = http.getresponse()
                assert reply.status == 201, reply.read()


@contextmanager
def start_chains():
    with start_devnet() as a, start_devnet(31338) as b, start_cross_chain(a, b) as cross:
        yield Chains(cross)


@contextmanager
def start_hedera():
    with start_hedera_devnet() as hedera:
        hedera.create_account("ed25519", hbar=10**13, private_key=HEDERA_KEY, account_id=HEDERA_ACCOUNT)
        yield hedera


def endpoints(chains, hedera, database_urls):
    """All that differs from one start to the next, by the name that stands for it in a stored file."""
    found = {"across_api": chains.cross.fees_url, "mirror": hedera.mirror.url, "pools_api": hedera.api.url}
    found["order_server"] = chains.cross.order_server.url
    for letter, hosted in zip("ab", (chains.cross.hosted, chains.cross.hosted_b), strict=True):
        found |= {
            f"rpc_{letter}": hosted.quotes.devnet.rpc_url,
            f"token_list_{letter}": str(hosted.quotes.devnet.token_list),
            f"trading_api_{letter}": hosted.api_url,
            f"order_service_{letter}": hosted.order_service_url,
        }
    found |= {f"node_{node[-1]}": address for node, address in hedera.consensus.addresses.items()}
    return found | {f"{store}_database": url for store, url in database_urls.items()}


def _blocks(chain):
    blocks = []
    for number in range(_LAST_SET_UP_BLOCK + 1, chain.block_number() + 1):
        block = chain.rpc("eth_getBlockByNumber", hex(number), False)
        blocks.append({"time": int(block["timestamp"], 16)})
        if block["transactions"]:
            (tx_hash,) = block["transactions"]
            blocks[-1]["transaction"] = chain.rpc("eth_getRawTransactionByHash", tx_hash)
    return blocks
