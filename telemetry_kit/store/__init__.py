"""The store: immutable Parquet files, a catalog that names the live ones, and views over them."""

from telemetry_kit.store.catalog import File
from telemetry_kit.store.draft import Draft, create
from telemetry_kit.store.scope import Scope
from telemetry_kit.store.snapshot import Snapshot

__all__ = ["Draft", "File", "Scope", "Snapshot", "create"]
