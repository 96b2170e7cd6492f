"""The SQL tables. A change here needs a migration. Times are seconds since 1970."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, MetaData, String, Table, Text

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

PENDING = "pending"  # it has a row in `jobs`
DELETED = "deleted"  # hidden, and kept until its files are gone

models = Table(
    "models",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("state", String(16), nullable=False, index=True),  # PENDING, "ready", "failed" or DELETED
    Column("created_at", Double, nullable=False, index=True),
    Column("record", Text, nullable=False),  # a ModelRecord, as JSON
)

jobs = Table(
    "jobs",
    metadata,
    Column("model_id", String(32), ForeignKey("models.id"), primary_key=True),
    Column("queued_at", Double, nullable=False),
    Column("request", Text, nullable=False),  # JSON: what the job needs besides its files
    Column("memory_bytes", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("progress", Double, nullable=False),
    Column("owner", String(128)),  # the replica that holds the lease; null while the job waits
    Column("lease_ends_at", Double),  # by the database's clock
)

# A new model whose files are being stored. It moves to `models` when they are.
uploads = Table(
    "uploads",
    metadata,
    Column("model_id", String(32), primary_key=True),
    Column("owner", String(128), nullable=False),
    Column("ends_at", Double, nullable=False),  # by the database's clock
)

aliases = Table(
    "aliases",
    metadata,
    Column("alias", String(128), primary_key=True),
    Column("model_id", String(32), ForeignKey("models.id"), nullable=False, index=True),
    Column("updated_at", Double, nullable=False),
)

# One row, raised by every delete and change of alias. Replicas poll it, and its row lock puts those changes in order.
revision = Table("revision", metadata, Column("number", BigInteger, nullable=False))
