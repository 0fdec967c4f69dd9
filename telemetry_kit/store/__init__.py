"""The store: immutable Parquet files, a catalog that names the live ones, and views over them.

These names read it. `store.draft` changes it.
"""

from telemetry_kit.store.catalog import File
from telemetry_kit.store.scope import Scope
from telemetry_kit.store.snapshot import Snapshot

__all__ = ["File", "Scope", "Snapshot"]
