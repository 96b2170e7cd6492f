"""The SQL tables. A change here needs a migration. Times are seconds since 1970."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, MetaData, String, Table, Text

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

PENDING = "pending"  # it has a row in `jobs`
READY = "ready"
DAMAGED = "damaged"  # it was ready, and its forest could not be read at the last try
DELETED = "deleted"  # hidden, and kept until its files are gone and its `created_at` has passed

models = Table(
    "models",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("state", String(16), nullable=False, index=True),  # one of the above, or "failed"
    Column("created_at", Double, nullable=False, index=True),
    Column("record", Text, nullable=False),  # a ModelRecord, as JSON
    Column("name", Text),  # as JSON, since PostgreSQL can't hold every character
    Column("tree_bytes", BigInteger),
    Column("request_key", String(64), index=True, unique=True),  # with the next, a RequestKey
    Column("request_digest", String(64)),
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
    Column("kind", String(32), nullable=False, server_default=""),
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
    Column("version", BigInteger, nullable=False, server_default="0"),  # the revision that its last change made
    Column("decision", Text, nullable=False, server_default="{}"),  # JSON: `threshold` and `positive`, if set
)

alias_history = Table(
    "alias_history",
    metadata,
    Column("alias", String(128), primary_key=True),
    Column("version", BigInteger, primary_key=True),
    Column("model_id", String(32)),  # null where the alias was deleted
    Column("decision", Text, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("updated_by", String(128)),
)

# One row. The store holds a marker with the same id.
installation = Table(
    "installation", metadata, Column("id", String(32), nullable=False), Column("has_store", Boolean, nullable=False)
)

# One row, raised by every delete and change of alias. Replicas poll it, and its row lock puts those changes in order.
revision = Table("revision", metadata, Column("number", BigInteger, nullable=False))
