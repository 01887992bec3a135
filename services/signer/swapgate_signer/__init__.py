"""The signer: holds the keys, and signs only what it has decoded and its policy allows.

Start at `signer`, which takes a request from its bytes to its signature. `main` and `startup` put the process
together.

The router's requests
    in            service, requests, wallets, messages
    decoded       payloads, raw_transactions, effects/, crossings, revocations
    judged        hearing, policy/, prices/, clock
    recorded      recording, ledger/, sealing, statement, entries, refusals, metrics
    afterwards    settling/
The owner's requests
    in            owner/
    ways out      exits, withdrawals, errands, hedera_withdrawals
Keys
    in use        keys, accounts, secrecy
    at rest       keystore, key_file, key_formats, first_start, disk
"""
