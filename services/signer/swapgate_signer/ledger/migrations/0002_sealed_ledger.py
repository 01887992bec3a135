"""Room for the seal and for settlements, and one table for the small records. The signer then seals it."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_HOUR, _DAY = 3600, 86_400
_STATE = ("doubt", "policy_id", "settings_sha256", "charges_head", "records_sha256", "wraps", "mac")


def upgrade() -> None:
    with op.batch_alter_table("signer_state") as state:
        state.drop_column("revision")
        for name in _STATE:
            state.add_column(sa.Column(name, sa.Text))
    for name in ("claim", "previous"):
        op.add_column("signer_charges", sa.Column(name, sa.Text))
    op.create_table(
        "signer_confirmed",
        sa.Column("policy_id", sa.Text, primary_key=True),
        sa.Column("files", sa.Text, nullable=False),
    )
    records = op.create_table(
        "signer_records",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("lapses_at", sa.Double),
    )
    op.bulk_insert(records, [{"name": n, "value": v, "lapses_at": at} for n, v, at in _records()])
    for name in ("approvals", "holds", "purchases", "stock"):
        op.drop_table(f"signer_{name}")


def _records() -> Iterator[tuple[str, str, float | None]]:
    for row in _rows("approvals"):
        yield f"approval {row.id}", row.approval, row.lapses_at + _HOUR
    for row in _rows("holds"):
        yield f"hold {row.wallet} {row.slot}", "", row.lapses_at
    for row in _rows("stock"):
        yield f"stock {row.wallet} {row.chain_id} {row.token}", row.amount, None
    for row in _rows("purchases"):
        key = f"{row.wallet} {row.chain_id} {row.token} {row.tx_hash}"
        if row.settled:
            yield f"counted {key}", "", row.deadline + _DAY
        else:
            attempt = {"reference": row.tx_hash, "deadline": row.deadline}
            yield f"pending {key}", json.dumps({"attempts": [attempt]}), None


def _rows(table: str) -> list[Any]:
    return list(op.get_bind().execute(sa.text(f"SELECT * FROM signer_{table}")))
