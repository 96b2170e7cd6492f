"""Create the tables for models, jobs and aliases."""

import sqlalchemy as sql
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "models",
        sql.Column("id", sql.String(32), nullable=False),
        sql.Column("state", sql.String(16), nullable=False),
        sql.Column("created_at", sql.Double, nullable=False),
        sql.Column("record", sql.Text, nullable=False),
        sql.PrimaryKeyConstraint("id", name="pk_models"),
    )
    op.create_index("ix_models_state", "models", ["state"])
    op.create_index("ix_models_created_at", "models", ["created_at"])
    op.create_table(
        "jobs",
        sql.Column("model_id", sql.String(32), nullable=False),
        sql.Column("queued_at", sql.Double, nullable=False),
        sql.Column("request", sql.Text, nullable=False),
        sql.Column("memory_bytes", sql.BigInteger, nullable=False),
        sql.Column("attempts", sql.Integer, nullable=False),
        sql.Column("progress", sql.Double, nullable=False),
        sql.Column("owner", sql.String(128)),
        sql.Column("lease_ends_at", sql.Double),
        sql.PrimaryKeyConstraint("model_id", name="pk_jobs"),
        sql.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_jobs_model_id"),
    )
    op.create_table(
        "aliases",
        sql.Column("alias", sql.String(128), nullable=False),
        sql.Column("model_id", sql.String(32), nullable=False),
        sql.Column("updated_at", sql.Double, nullable=False),
        sql.PrimaryKeyConstraint("alias", name="pk_aliases"),
        sql.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_aliases_model_id"),
    )
    op.create_index("ix_aliases_model_id", "aliases", ["model_id"])
    counter = op.create_table("revision", sql.Column("number", sql.BigInteger, nullable=False))
    op.bulk_insert(counter, [{"number": 0}])
