"""What the input generators share: seeded draws in SQL, and a cache of finished folders."""

import shutil
from collections.abc import Callable
from pathlib import Path

import duckdb

from .measure import note

Database = duckdb.DuckDBPyConnection

# A draw is a hash of its row and stream, so it does not depend on threads or on the order of rows.
_MACROS = """
CREATE MACRO uniform(key, stream) AS (hash(key::BIGINT * 64 + stream) % 1000000007 + 0.5) / 1000000007;
CREATE MACRO pick(key, stream, choices) AS floor(uniform(key, stream) * choices)::BIGINT;
CREATE MACRO normal(key, stream) AS
    sqrt(-2 * ln(uniform(key, stream))) * cos(2 * pi() * uniform(key, stream + 32));
CREATE MACRO slurm_time(local_s) AS
    strftime(TIMESTAMP '2026-04-01' + to_seconds(local_s), '%Y-%m-%dT%H:%M:%S');
CREATE MACRO slurm_duration(s) AS
    if(s >= 86400, (s // 86400) || '-', '')
    || printf('%02d:%02d:%02d', s // 3600 % 24, s // 60 % 60, s % 60);
"""


def connect() -> Database:
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.execute(_MACROS)
    return database


def scalar(database: Database, query: str) -> float:
    return float(database.sql(query).fetchall()[0][0])


def cached(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Fills the folder unless it exists. An interrupted attempt is never taken for a finished one."""
    if not folder.is_dir():
        note(f"making {folder}")
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
    return folder
