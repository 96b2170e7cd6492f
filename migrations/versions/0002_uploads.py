"""Record the models whose files are being stored."""

import sqlalchemy as sql
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "uploads",
        sql.Column("model_id", sql.String(32), nullable=False),
        sql.Column("owner", sql.String(128), nullable=False),
        sql.Column("ends_at", sql.Double, nullable=False),
        sql.PrimaryKeyConstraint("model_id", name="pk_uploads"),
    )
