"""The files that the owner confirmed, encrypted since they hold URLs, and the digests of earlier policies."""

import sqlalchemy as sa

from swapgate_signer.keys.seal_key import SealKey
from swapgate_signer.ledger.tables import confirmed, policies
from swapgate_signer.policy.confirmed import ConfirmedFiles


def read(connection: sa.Connection, key: SealKey, policy_id: str) -> ConfirmedFiles | None:
    sealed = connection.scalar(sa.select(confirmed.c.files).filter_by(policy_id=policy_id))
    text = key.decrypt(sealed or "", f"files {policy_id}")
    return ConfirmedFiles.model_validate_json(text) if text else None


def is_known(connection: sa.Connection, sha256: str) -> bool:
    return connection.execute(sa.select(policies).filter_by(sha256=sha256)).first() is not None


def store(connection: sa.Connection, key: SealKey, policy_id: str, files: ConfirmedFiles) -> None:
    sealed = key.encrypt(files.model_dump_json().encode(), f"files {policy_id}")
    connection.execute(confirmed.delete())
    connection.execute(confirmed.insert(), {"policy_id": policy_id, "files": sealed})
    if not is_known(connection, files.policy_sha256):
        connection.execute(policies.insert(), {"sha256": files.policy_sha256})
