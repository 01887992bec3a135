"""The mirror node's JSON, after its OpenAPI file, version 0.154.0."""

import base64
import hashlib
from collections import Counter
from typing import Any

from eth_hash.auto import keccak

from swapgate.protocols.abi import to_hex
from swapgate_devnet.hedera.consensus import ListedNode
from swapgate_devnet.hedera.entities import TREASURY, Account, SimulatedToken, long_zero, number, padded_id
from swapgate_devnet.hedera.history import Block, ContractLog, TransactionRecord, timestamp
from swapgate_devnet.hedera.ledger import SERVICE, HederaState, TokenAllowance, TokenRelationship
from swapgate_devnet.hedera.market import CHAIN_ID
from swapgate_devnet.hedera.traces import Frame

Json = dict[str, Any]

_CREATED = "1750000000.000000000"
_SINCE_CREATED = {"from": _CREATED, "to": None}
_RENEW_SECONDS = 7_776_000
_TRANSFER = to_hex(keccak(b"Transfer(address,address,uint256)"))
_KEY_TYPES = {"ed25519": "ED25519", "ecdsa": "ECDSA_SECP256K1"}


def account(owner: Account, tinybars: int, holdings: list[TokenRelationship], block: Block) -> Json:
    tokens = [{"token_id": padded_id(held.token), "balance": held.balance} for held in holdings]
    return {
        "account": owner.id,
        "alias": base64.b32encode(bytes.fromhex(owner.address[2:])).decode() if owner.alias else None,
        "auto_renew_period": _RENEW_SECONDS,
        "balance": {"timestamp": timestamp(block.at), "balance": tinybars, "tokens": tokens},
        "created_timestamp": _CREATED,
        "decline_reward": False,
        "deleted": False,
        "ethereum_nonce": 0,
        "evm_address": owner.address,
        "key": {"_type": _KEY_TYPES[owner.key_type], "key": owner.public_key.hex()}
        if owner.key_type
        else None,
        "max_automatic_token_associations": owner.automatic_slots,
        "memo": "",
        "pending_reward": 0,
        "receiver_sig_required": owner.receiver_sig_required,
    } | dict.fromkeys(("expiry_timestamp", "staked_account_id", "staked_node_id", "stake_period_start"))


def contract(owner: Account) -> Json:
    return {
        "admin_key": None,
        "auto_renew_period": _RENEW_SECONDS,
        "contract_id": owner.id,
        "created_timestamp": _CREATED,
        "deleted": False,
        "evm_address": owner.address,
        "max_automatic_token_associations": owner.automatic_slots,
        "memo": "",
        "timestamp": _SINCE_CREATED,
    }


def holding(held: TokenRelationship, token: SimulatedToken) -> Json:
    return {
        "automatic_association": held.automatic,
        "balance": held.balance,
        "created_timestamp": _CREATED,
        "decimals": token.decimals,
        "freeze_status": "FROZEN" if held.frozen else "UNFROZEN",
        "kyc_status": "NOT_APPLICABLE",
        "token_id": token.id,
    }


def allowance(ledger: HederaState, owner: Account, row: TokenAllowance) -> Json:
    return {
        "amount": row.amount,
        "amount_granted": row.granted,
        "owner": owner.id,
        "spender": ledger.id_at(row.spender),
        "timestamp": _SINCE_CREATED,
        "token_id": padded_id(row.token),
    }


def token_summary(token: SimulatedToken) -> Json:
    names = {"token_id": token.id, "name": token.name, "symbol": token.symbol, "type": "FUNGIBLE_COMMON"}
    return names | {"admin_key": None, "decimals": token.decimals, "metadata": ""}


def token_details(token: SimulatedToken, supply: int, paused: bool) -> Json:
    fee = {
        "all_collectors_are_exempt": False,
        "amount": {"numerator": token.fee_bps, "denominator": 10_000},
        "collector_account_id": TREASURY,
        "denominating_token_id": token.id,
        "maximum": None,
        "minimum": 0,
        "net_of_transfers": False,
    }
    fees = {
        "created_timestamp": _CREATED,
        "fixed_fees": [],
        "fractional_fees": [fee] if token.fee_bps else [],
    }
    return token_summary(token) | {
        "created_timestamp": _CREATED,
        "custom_fees": fees,
        "decimals": str(token.decimals),  # text here, and a number in the list
        "deleted": False,
        "freeze_default": False,
        "initial_supply": "0",
        "max_supply": str(token.max_supply),
        "memo": "",
        "modified_timestamp": _CREATED,
        "pause_status": "PAUSED" if paused else "UNPAUSED",
        "supply_type": "FINITE" if token.max_supply else "INFINITE",
        "total_supply": str(supply),
        "treasury_account_id": TREASURY,
        **dict.fromkeys(
            f"{role}_key" for role in ("fee_schedule", "freeze", "kyc", "pause", "supply", "wipe")
        ),
    }


def block(each: Block, records: list[TransactionRecord]) -> Json:
    inside = [record for record in records if record.block == each]
    return {
        "count": len(inside),
        "gas_used": sum(record.gas_used for record in inside),
        "hapi_version": None,
        "hash": _block_hash(each.number),
        "logs_bloom": None,
        "name": f"{each.number}.rcd.gz",
        "number": each.number,
        "previous_hash": _block_hash(each.number - 1),
        "size": None,
        "timestamp": {"from": timestamp(each.at), "to": timestamp(each.at)},
    }


def node(index: int, account_id: str, listed: ListedNode) -> Json:
    places = (address.split(":") for address in listed.addresses)
    endpoints = [{"domain_name": "", "ip_address_v4": host, "port": int(port)} for host, port in places]
    unknown = ("admin_key", "public_key", "reward_rate_start", "staking_period")
    return {
        "associated_registered_nodes": [],
        "decline_reward": False,
        "description": "hedera-devnet",
        "file_id": "0.0.102",
        "grpc_proxy_endpoint": endpoints[0],
        "memo": account_id,
        "node_account_id": account_id,
        "node_cert_hash": f"0x{listed.certificate_hash}",
        "node_id": index,
        "service_endpoints": endpoints,
        "timestamp": _SINCE_CREATED,
        **dict.fromkeys(unknown),
        **dict.fromkeys(("max_stake", "min_stake", "stake", "stake_not_rewarded", "stake_rewarded"), 0),
    }


def url_id(record: TransactionRecord) -> str:
    start = record.body.transactionID.transactionValidStart
    return f"{record.payer}-{start.seconds}-{start.nanos:09d}"


def transactions(ledger: HederaState, record: TransactionRecord) -> list[Json]:
    """The transaction, then a child for each thing that its contracts asked of the token service."""
    net: Counter[str] = Counter()
    for owner, amount in record.transfers:
        net[owner] += amount
    parent: Json = {
        "batch_key": None,
        "bytes": None,
        "charged_tx_fee": record.fee,
        "consensus_timestamp": timestamp(record.block.at),
        "entity_id": record.contract,
        "max_custom_fees": [],
        "max_fee": str(record.body.transactionFee),
        "memo_base64": base64.b64encode(record.body.memo.encode()).decode(),
        "name": record.kind.upper(),
        "nft_transfers": [],
        "node": record.node,
        "nonce": 0,
        "parent_consensus_timestamp": None,
        "result": record.status,
        "scheduled": False,
        "staking_reward_transfers": [],
        "token_transfers": _token_transfers(record.token_transfers),
        "transaction_hash": base64.b64encode(record.hash).decode(),
        "transaction_id": url_id(record),
        "transfers": [
            {"account": owner, "amount": net[owner], "is_approval": False}
            for owner in sorted(net, key=number)
        ],
        "valid_duration_seconds": str(record.body.transactionValidDuration.seconds),
        "valid_start_timestamp": record.transaction_id.partition("@")[2],
    }
    children = [_child(ledger, log) for log in record.logs if log["topics"][:1] == [_TRANSFER]]
    if record.call and record.call.refusal:
        children = [{"name": "CRYPTOTRANSFER", "result": record.call.refusal}]
    inherited: Json = parent | {
        "charged_tx_fee": 0,
        "max_fee": "0",
        "transfers": [],
        "entity_id": None,
        "node": None,
    }
    inherited["parent_consensus_timestamp"] = parent["consensus_timestamp"]
    return [parent] + [
        inherited | child | {"nonce": nonce, "consensus_timestamp": timestamp(record.block.at + nonce)}
        for nonce, child in enumerate(children, 1)
    ]


def contract_result(ledger: HederaState, record: TransactionRecord) -> Json:
    terms, succeeded = record.body.contractCall, record.status == "SUCCESS"
    output = to_hex(record.call.output if record.call else b"")
    reverted = record.status == "CONTRACT_REVERT_EXECUTED"
    target = long_zero(record.contract or "0")
    logs = [
        {"contract_id": ledger.id_at(log["address"]), "index": index, "bloom": "0x"}
        | {key: log[key] for key in ("address", "data", "topics")}
        for index, log in enumerate(record.logs)
    ]
    return (
        {
            "access_list": "0x",
            "address": target,
            "amount": terms.amount,
            "block_gas_used": record.gas_used,
            "block_hash": _block_hash(record.block.number),
            "block_number": record.block.number,
            "bloom": "0x",
            "call_result": output if succeeded else "0x",
            "chain_id": hex(CHAIN_ID),
            "contract_id": record.contract,
            "created_contract_ids": [],
            "error_message": None if succeeded else output if reverted else record.status,
            "from": long_zero(record.payer),  # though the logs use its alias
            "function_parameters": to_hex(terms.functionParameters),
            "gas_consumed": record.gas_used,
            "gas_limit": terms.gas,
            "gas_price": hex(record.gas_price),
            "gas_used": record.gas_used,
            "hash": to_hex(record.hash[:32]),
            "logs": logs,
            "result": record.status,
            "state_changes": [],
            "status": hex(succeeded),
            "timestamp": timestamp(record.block.at),
            "to": target,
            "transaction_index": 0,
        }
        | dict.fromkeys(("max_fee_per_gas", "max_priority_fee_per_gas", "nonce", "r", "s", "type", "v"))
    )


def log(ledger: HederaState, each: ContractLog) -> Json:
    return {
        "address": each.address,
        "block_hash": _block_hash(each.block),
        "block_number": each.block,
        "bloom": "0x",
        "contract_id": ledger.id_at(each.address),
        "data": each.data,
        "index": each.index,
        "root_contract_id": ledger.id_at(each.root),
        "timestamp": timestamp(each.at),
        "topics": each.topics,
        "transaction_hash": each.transaction_hash,
        "transaction_index": 0,
    }


def slot(owner: Account, seen_in: Block, key: int, value: int) -> Json:
    names = {"address": owner.address, "contract_id": owner.id, "timestamp": timestamp(seen_in.at)}
    return names | {"slot": to_hex(key.to_bytes(32)), "value": to_hex(value.to_bytes(32))}


def action(ledger: HederaState, record: TransactionRecord, index: int, depth: int, frame: Frame) -> Json:
    receiver = ledger.find_account(frame.to)
    view = {
        "call_depth": depth,
        "call_operation_type": frame.operation,
        "call_type": "CALL",
        "caller": ledger.id_at(frame.sender),
        "caller_type": "CONTRACT" if depth else "ACCOUNT",
        "from": frame.sender,
        "gas": frame.gas,
        "gas_used": frame.gas_used,
        "index": index,
        "input": to_hex(frame.input),
        "recipient": ledger.id_at(frame.to),
        "recipient_type": "ACCOUNT" if receiver and receiver.key_type else "CONTRACT",
        "result_data": to_hex(frame.output),
        "result_data_type": "REVERT_REASON" if frame.error else "OUTPUT",
        "timestamp": timestamp(record.block.at),
        "to": frame.to,
        "value": frame.value,
    }
    if frame.code is not None:  # the token service returns its code, and its caller reverts
        view |= {"call_type": "SYSTEM", "recipient": TREASURY, "to": SERVICE}
        view |= {"result_data": to_hex(frame.code.to_bytes(32)), "result_data_type": "OUTPUT"}
    elif frame.status == "INSUFFICIENT_GAS":
        view |= {"result_data": to_hex(frame.status.encode()), "result_data_type": "ERROR"}
    return view


def _child(ledger: HederaState, log: Json) -> Json:
    token, amount = str(padded_id(log["address"])), int(log["data"], 16)
    sender, receiver = (str(ledger.id_at("0x" + topic[-40:])) for topic in log["topics"][1:])
    name = "TOKENMINT" if sender == "0.0.0" else "TOKENBURN" if receiver == "0.0.0" else "CRYPTOTRANSFER"
    legs = [leg for leg in ((token, sender, -amount), (token, receiver, amount)) if leg[1] != "0.0.0"]
    return {"name": name, "token_transfers": _token_transfers(legs)}


def _token_transfers(legs: list[tuple[str, str, int]]) -> list[Json]:
    return [
        {"token_id": t, "account": owner, "amount": amount, "is_approval": False} for t, owner, amount in legs
    ]


def _block_hash(block_number: int) -> str:
    return to_hex(hashlib.sha384(block_number.to_bytes(8)).digest())
