"""Add uploads, aliases' history and thresholds, the installation's id, and what models are looked up by."""

import json
import secrets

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
    installation = op.create_table(
        "installation",
        sql.Column("id", sql.String(32), nullable=False),
        sql.Column("has_store", sql.Boolean, nullable=False),
    )
    op.bulk_insert(installation, [{"id": secrets.token_hex(12), "has_store": False}])
    op.add_column("jobs", sql.Column("kind", sql.String(32), nullable=False, server_default=""))
    _upgrade_models()
    _upgrade_aliases()


def _upgrade_models() -> None:
    op.add_column("models", sql.Column("name", sql.Text))
    op.add_column("models", sql.Column("tree_bytes", sql.BigInteger))
    op.add_column("models", sql.Column("request_key", sql.String(64)))
    op.add_column("models", sql.Column("request_digest", sql.String(64)))
    op.create_index("ix_models_request_key", "models", ["request_key"], unique=True)
    connection = op.get_bind()
    read = sql.text("SELECT record FROM models WHERE id = :id")
    change = sql.text("UPDATE models SET name = :name, tree_bytes = :n_bytes WHERE id = :id")
    for model_id in connection.scalars(sql.text("SELECT id FROM models WHERE state != 'deleted'")).all():
        record = json.loads(connection.execute(read, {"id": model_id}).scalar_one())
        connection.execute(
            change, {"id": model_id, "name": json.dumps(record["name"]), "n_bytes": record["tree_bytes"]}
        )


def _upgrade_aliases() -> None:
    op.add_column("aliases", sql.Column("version", sql.BigInteger, nullable=False, server_default="0"))
    op.add_column("aliases", sql.Column("decision", sql.Text, nullable=False, server_default="{}"))
    op.create_table(
        "alias_history",
        sql.Column("alias", sql.String(128), nullable=False),
        sql.Column("version", sql.BigInteger, nullable=False),
        sql.Column("model_id", sql.String(32)),
        sql.Column("decision", sql.Text, nullable=False),
        sql.Column("updated_at", sql.Double, nullable=False),
        sql.Column("updated_by", sql.String(128)),
        sql.PrimaryKeyConstraint("alias", "version", name="pk_alias_history"),
    )
    columns = "alias, version, model_id, decision, updated_at"
    op.execute(f"INSERT INTO alias_history ({columns}) SELECT {columns} FROM aliases")
