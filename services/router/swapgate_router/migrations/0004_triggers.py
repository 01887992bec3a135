"""Journal format 4: triggers."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "triggers",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("holder", sa.String, nullable=False),
        sa.Column("request_id", sa.String),
        sa.Column("wallet", sa.String, nullable=False),
        sa.Column("active", sa.Boolean, nullable=False),
        sa.Column("live", sa.Boolean, nullable=False, index=True),
        sa.Column("document", sa.Text, nullable=False),
        sa.UniqueConstraint("holder", "request_id"),
    )
