"""The least that a query command can cost: its three libraries, and one row of a Parquet file."""

import sys

import duckdb
import rich.console
import rich.table  # noqa: F401
import typer  # noqa: F401

print(duckdb.execute("FROM read_parquet(?) LIMIT 1", [sys.argv[1]]).fetchone())
