"""One commit of a store, as DuckDB sees it.

Each table appears as `stored.NAME`, and each file in `sql/views` as a view. A view is defined only when
a query mentions it, and over the files that the query's scope admits.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import duckdb
import msgspec

from telemetry_kit.errors import TkError
from telemetry_kit.resources import bundled
from telemetry_kit.schema import FACTS, LONG, TABLES, TEXT
from telemetry_kit.settings import Site, load_site
from telemetry_kit.store import catalog
from telemetry_kit.store.catalog import File, Scope

DAY_MS = 86_400_000
EVERYTHING = Scope()
_OUTLIERS = 32
STALE = "the node types in site.toml have changed; `tk store rebuild` applies them to the ledger"

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,  # clusters are offline
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # a table's name never resolves to a Python variable
    "threads": min(os.cpu_count() or 1, 16),  # login nodes are shared
}


@cache
def sql_file(name: str) -> str:
    return (bundled("sql") / f"{name}.sql").read_text("utf-8")


@cache
def view_names() -> frozenset[str]:
    return frozenset(path.stem for path in (bundled("sql") / "views").glob("*.sql"))


def quoted(text: object) -> str:
    """An SQL string, for the places that take no parameter: views and COPY."""
    return "'" + str(text).replace("'", "''") + "'"


def typed(table: str, present: Iterable[str] | None = None) -> str:
    """A select list that gives a table's columns, or those `present`, their order and types."""
    columns = TABLES[table].columns
    wanted = set(columns if present is None else present)
    return ", ".join(f'"{name}"::{kind} AS "{name}"' for name, (kind, _) in columns.items() if name in wanted)


class Snapshot:
    """The newest commit at the time of opening. Later commits do not disturb it."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.catalog = catalog.latest(self.root)
        self._scratch = TemporaryDirectory(prefix="tk-")
        self.scratch = Path(self._scratch.name)
        self.db = duckdb.connect(config=_CONFIG | {"temp_directory": str(self.scratch / "spill")})
        self.db.execute("SET parquet_metadata_cache = true; SET enable_progress_bar = false")
        self.db.execute(sql_file("macros"))
        self._defined: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self.close()
        if isinstance(error, duckdb.InterruptException):
            raise KeyboardInterrupt from error
        if isinstance(error, duckdb.Error):
            advice = "\n`tk store check` looks for damaged files." * ("parquet" in str(error).lower())
            raise TkError(f"{error}{advice}") from error

    def close(self) -> None:
        self.db.close()
        self._scratch.cleanup()

    @cached_property
    def site(self) -> Site:
        return load_site(self.root / "site.toml")

    @property
    def is_stale(self) -> bool:
        """Whether `site.toml` has changed in a way that the ledger does not show yet."""
        return self.site.ledger_settings != self.catalog.node_types and bool(self.files("claims"))

    def files(self, table: str, scope: Scope = EVERYTHING) -> list[File]:
        return [file for file in self.catalog.tables.get(table, []) if scope.admits(file)]

    def path(self, table: str, file: File) -> Path:
        return self.root / table / file.name

    def parquet(self, table: str, files: Sequence[File]) -> str:
        """The table function that reads some files. A file of facts has only the columns of its input."""
        folder = re.sub(r"[\[*?]", r"[\g<0>]", str(self.root / table))  # DuckDB reads a path as a pattern
        paths = ", ".join(quoted(f"{folder}/{file.name}") for file in files)
        return f"read_parquet([{paths}], union_by_name = {table in FACTS}, hive_partitioning = false)"

    def scan(self, table: str, files: Sequence[File], located: bool = False) -> str:
        """A query for the rows of some files, with every column; `located` adds each row's file and number."""
        extra = {"filename": TEXT, "file_row_number": LONG} if located else {}
        parts = [f"SELECT {', '.join(['*', *extra])} FROM {self.parquet(table, files)}"] if files else []
        if table in FACTS or not files:
            kinds = {name: kind for name, (kind, _) in TABLES[table].columns.items()} | extra
            parts.insert(
                0,
                f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in kinds.items())} WHERE false",
            )
        return " UNION ALL BY NAME ".join(parts)

    def _stored(self, table: str, scope: Scope) -> str:
        """A table's rows, with the readings that several inputs gave merged field by field."""
        layout, files = TABLES[table], self.files(table, scope)
        plain, few = [file for file in files if not file.has_twins], ""
        if scope.outliers and "node" in layout.order[:1]:
            before_ms, nodes = scope.outliers
            early = [file for file in plain if file.span_ms and file.span_ms[1] < before_ms]
            plain = [file for file in plain if file not in early]
            few = (
                f" UNION ALL (FROM ({self.scan(table, early)}) WHERE node IN ({', '.join(map(quoted, nodes))}))"
                * bool(early)
            )
        query = f"({self.scan(table, plain)}){few}"
        if twins := [file for file in files if file.has_twins]:
            fields = ", ".join(
                f'"{name}"' if name in layout.order else f'{_merge(name)}"{name}") AS "{name}"'
                for name in layout.columns
            )
            query = f"({query}) UNION ALL (SELECT {fields} FROM ({self.scan(table, twins)}) GROUP BY ALL)"
        if scope.jobs_table and "job_key" in layout.columns:
            query = f"FROM ({query}) SEMI JOIN {scope.jobs_table} USING (job_key)"
        return query

    def definitions(self, sql: str, scope: Scope = EVERYTHING) -> Iterator[tuple[str, str]]:
        """The name and query of each view that `sql` needs, those that others rest on first."""
        code = re.sub(r"--.*", "", sql).lower().replace('"', "")
        for name in dict.fromkeys(re.findall(r"\b(?<!changed\.)(?:stored\.)?\w+", code)):
            if name.startswith("stored.") and name[7:] in TABLES:
                yield name, self._stored(name[7:], scope)
            elif name in view_names():
                yield from self.definitions(sql_file(f"views/{name}"), scope)
                yield name, sql_file(f"views/{name}")

    def define(self, sql: str, scope: Scope = EVERYTHING) -> None:
        for name, query in dict(self.definitions(sql, scope)).items():
            if self._defined.get(name) != query:
                self.db.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
                self._defined[name] = query

    def run(self, sql: str, scope: Scope = EVERYTHING, **values: object) -> duckdb.DuckDBPyConnection:
        self.define(sql, scope)
        return self.execute(sql, **values)

    def execute(self, sql: str, **values: object) -> duckdb.DuckDBPyConnection:
        """Runs statements with `$name` parameters. The last one's rows wait to be fetched."""
        for statement in self.db.extract_statements(sql):
            self.db.execute(statement, {name: values[name] for name in statement.named_parameters})
        return self.db

    def one(self, sql: str, scope: Scope = EVERYTHING, **values: object) -> tuple[Any, ...]:
        """The row of a query that always has exactly one."""
        (row,) = self.run(sql, scope, **values).fetchall()
        return row

    def load(self, name: str, columns: dict[str, str], rows: Iterable[Sequence[object]]) -> None:
        """Makes a small table from Python's rows. As JSON, they cross many times faster than as values."""
        content = msgspec.json.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode()
        shape = quoted(msgspec.json.encode([columns]).decode())
        self.db.execute(
            f"CREATE OR REPLACE TABLE {name} AS SELECT unnest(from_json(?, {shape}), recursive := true)",
            [content],
        )

    def region_scope(self, table: str, margin_ms: int = 0) -> Scope:
        """The scope of a table of `place`, `from_ms` and `to_ms`."""
        rows = self.db.execute(
            f"""SELECT
                min(from_ms) - {margin_ms}, max(to_ms) + {margin_ms}, min(place), max(place),
                min((from_ms - {margin_ms}, place), {_OUTLIERS + 1})
            FROM {table} GROUP BY from_ms // {DAY_MS}"""
        ).fetchall()
        if not rows:
            return Scope(spans_ms=[])
        # A few long jobs reach back into files that the other nodes have no need of.
        starts = sorted(start for row in rows for start in row[4])[: _OUTLIERS + 1]
        outliers = (starts[-1][0], [place for _, place in starts])
        nodes = (min(row[2] for row in rows), max(row[3] for row in rows))
        return Scope([row[:2] for row in rows], nodes, outliers=outliers)

    def jobs_scope(self, table: str) -> Scope:
        """The scope of a table of `job_key`."""
        first, last = self.one(f"SELECT min(job_key), max(job_key) FROM {table}")
        return Scope(spans_ms=[]) if first is None else Scope(job_keys=(first, last), jobs_table=table)

    def require_current(self) -> None:
        if self.is_stale:
            raise TkError(STALE)


def _merge(column: str) -> str:
    """Opens the aggregate that merges a field. Neither depends on order or on repetition."""
    return "avg(DISTINCT " if column.endswith("power_w") else "max("
