"""The first ledger."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "signer_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("pause_reason", sa.Text),
        *_columns(sa.Double, "ledger_time", "last_wall", "highest_wall", "refusals_since"),
        *_columns(sa.BigInteger, "audit_length", "revision", "refusals_recorded", "refusals_unrecorded"),
        *_texts("audit_head", "policy_sha256"),
    )
    op.create_table("signer_policies", sa.Column("sha256", sa.Text, primary_key=True))
    op.create_table(
        "signer_audit",
        sa.Column("number", _NUMBER, primary_key=True, autoincrement=False),
        *_texts("entry", "hash"),
    )
    op.create_table(
        "signer_signatures",
        sa.Column("request_id", sa.Text, primary_key=True),
        sa.Column("signed", sa.LargeBinary, nullable=False),
        *_texts("slot", "wallet", "fingerprint", "statement"),
        sa.Index("ix_signer_signatures_slot", "slot", "fingerprint"),
    )
    op.create_table(
        "signer_charges",
        sa.Column("id", _NUMBER, primary_key=True),
        sa.Column("charged_at", sa.Double, nullable=False, index=True),
        sa.Column("weight", sa.Integer, nullable=False),
        *_texts("wallet", "slot", "amounts", "share"),
    )
    op.create_table(
        "signer_approvals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("lapses_at", sa.Double, nullable=False, index=True),
        *_texts("approval"),
    )
    op.create_table(
        "signer_holds",
        sa.Column("lapses_at", sa.Double, nullable=False),
        *_texts("wallet", "slot"),
        sa.PrimaryKeyConstraint("wallet", "slot"),
    )
    op.create_table(
        "signer_purchases",
        sa.Column("chain_id", sa.BigInteger, nullable=False),
        sa.Column("deadline", sa.BigInteger, nullable=False),
        sa.Column("settled", sa.Boolean, nullable=False),
        *_texts("wallet", "token", "tx_hash"),
        sa.PrimaryKeyConstraint("wallet", "chain_id", "token", "tx_hash"),
        sa.Index("ix_signer_purchases_settled", "wallet", "chain_id", "token", "settled", "deadline"),
    )
    op.create_table(
        "signer_stock",
        sa.Column("chain_id", sa.BigInteger, nullable=False),
        *_texts("wallet", "token", "amount"),
        sa.PrimaryKeyConstraint("wallet", "chain_id", "token"),
    )


def _texts(*names: str) -> list[sa.Column[str]]:
    return _columns(sa.Text, *names)


def _columns(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]
