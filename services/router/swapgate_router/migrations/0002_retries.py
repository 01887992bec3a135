"""Journal format 2: the operations whose callers have had no answer, and the retries that took one over."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "unanswered",
        sa.Column("operation_id", sa.String, primary_key=True),
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("likeness", sa.String, nullable=False),
        sa.Column("asker", sa.String, nullable=False),
        sa.Column("asked_at", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "takeovers",
        sa.Column("request_id", sa.String, primary_key=True),
        sa.Column("operation_id", sa.String, nullable=False, index=True),
        sa.Column("fingerprint", sa.String, nullable=False),
    )
    op.create_table(
        "waits",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("request_id", sa.String, nullable=False),
        sa.Column("operation_id", sa.String, nullable=False),
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("likeness", sa.String, nullable=False),
        sa.Column("began_at", sa.Double, nullable=False),
        sa.Column("attended_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
