"""The server's settings, read from `WOODLOT_*` environment variables."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from woodlot.container import available_threads
from woodlot.limits import GIB, MIB
from woodlot.server.access import AccessSettings
from woodlot.server.jobs.memory import MemorySettings


class Settings(BaseSettings, MemorySettings, AccessSettings):
    model_config = SettingsConfigDict(env_prefix="WOODLOT_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(Path("woodlot-data"), description="The folder for models, and for SQLite's database.")
    database_url: SecretStr | None = Field(
        None, description="A PostgreSQL or SQLite URL. By default, SQLite in the data folder."
    )
    storage_url: str | None = Field(
        None, pattern=r"^s3://[a-z0-9][a-z0-9._-]*(/[^?#]*)?$", description="A bucket for models: s3://bucket/prefix."
    )
    max_disk_cache_bytes: PositiveInt = Field(10 * GIB, description="Local copies of the bucket's files.")
    role: Literal["all", "serve"] = Field("all", description="A replica with the role `serve` runs no jobs.")
    threads: PositiveInt = Field(
        default_factory=available_threads, description="Threads for one piece of work. By default, the CPU quota."
    )
    dask_scheduler: str | None = Field(None, description="The address of a Dask scheduler to grow trees on.")
    lease_seconds: PositiveFloat = Field(
        15, description="How long a replica may be silent before another takes over its jobs."
    )

    max_running_jobs: PositiveInt = Field(2, description="Jobs that one process runs at once.")
    max_queued_jobs: NonNegativeInt = Field(100, description="Jobs that may wait, over all replicas.")
    max_running_computations: PositiveInt = Field(4, description="Diagnostics that one process computes at once.")
    max_queued_computations: NonNegativeInt = Field(100, description="Diagnostics that may wait in one process.")
    min_free_disk_bytes: NonNegativeInt = Field(64 * MIB, description="Disk space that new models must leave free.")
