"""Changing a store: new files are written beside the old, and one link makes them the next commit."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from math import ceil, log
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from telemetry_kit.errors import TkError
from telemetry_kit.schema import LONG, TABLES, Table
from telemetry_kit.settings import epoch_ms
from telemetry_kit.store import catalog
from telemetry_kit.store.catalog import Catalog, File
from telemetry_kit.store.scope import EVERYTHING, Scope
from telemetry_kit.store.snapshot import Snapshot, quoted, typed

Outcome = TypeVar("Outcome")

WRITERS = 2
FAN_IN = 8  # files of like size merge once there are this many

_PARQUET = (
    "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false"
)


def create(root: Path) -> bool:
    """Makes an empty store that only its owner can read, unless there is one. Says whether it did."""
    if catalog.commits(root):
        return False
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {path.name for path in root.iterdir()} - {"site.toml", "catalog", "lost+found", *TABLES}:
        raise TkError(f"{root} holds other files and is not a store; name a new or empty folder")
    if any(root.glob("*/*.parquet")) and not catalog.commits(root):
        raise TkError(f"{root} has data files but no catalog; restore its catalog folder from a backup")
    root.chmod(0o700)
    (root / "catalog").mkdir(mode=0o700, exist_ok=True)
    return catalog.publish(root, Catalog())


def checksum(path: Path) -> int:
    crc32 = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            crc32 = zlib.crc32(block, crc32)
    return crc32


class Draft(Snapshot):
    """A snapshot that sees its own changes. The files that it wrote and did not commit go when it closes."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.db.execute("SET memory_limit = '2GB'; SET enable_external_file_cache = false")
        self._written: set[Path] = set()
        # DuckDB writes a small file on one thread, so several are written at once, beside other work.
        self.writers = ThreadPoolExecutor(WRITERS)
        self._pending: dict[str, list[Future[File]]] = {}

    def close(self) -> None:
        self.writers.shutdown(cancel_futures=True)
        super().close()
        for path in self._written:
            path.unlink(missing_ok=True)

    def files(self, table: str, scope: Scope = EVERYTHING) -> list[File]:
        if table in self._pending:
            self.swap(table, [], [future.result() for future in self._pending.pop(table)])
        return super().files(table, scope)

    def transact(self, change: Callable[[], Outcome]) -> Outcome:
        """Commits what `change` does. If another writer commits first, `change` runs again from there."""
        while True:
            base = catalog.latest(self.root)
            self.catalog = msgspec.structs.replace(base, tables=dict(base.tables))
            outcome = change()
            for table in list(self._pending):
                self.files(table)
            if self.catalog == base or self._commit(base):
                return outcome

    def _commit(self, base: Catalog) -> bool:
        self.compact()
        before, after = (
            {(table, file.name) for table, files in version.tables.items() for file in files}
            for version in (base, self.catalog)
        )
        new = {self.root.joinpath(*entry) for entry in after - before}
        for path in new:
            catalog.seal(path, self.root)
        for folder in {path.parent for path in new} | {self.root}:
            catalog.sync(folder)
        for entry in before - after:
            with suppress(FileNotFoundError):
                os.utime(self.root.joinpath(*entry))
        # From here an interrupt must leave these files: the commit may have happened.
        self._written -= new
        self.catalog.commit += 1
        try:
            is_published = catalog.publish(self.root, self.catalog)
        except OSError:
            if catalog.latest(self.root).commit == base.commit:
                self._written |= new
            raise
        if not is_published:
            self._written |= new
            return False
        catalog.sweep(self.root, self.catalog)
        return True

    def write_file(self, table: str, query: str, **sources: object) -> File:
        """Writes rows that are sorted already. The file is not live until it is given to `swap`.

        Any thread may call this. `sources` are Arrow streams that the query reads, by name.
        """
        layout, folder = TABLES[table], self.root / table
        folder.mkdir(mode=self.root.stat().st_mode & 0o777, exist_ok=True)
        path = folder / f"{os.urandom(10).hex()}.parquet"
        self._written.add(path)
        # A look-up by job or node reads one row group, so these are small.
        group_rows = max(layout.file_rows // 8, 16_384)
        if "sampled_at" in layout.columns:  # the steps between samples pack tighter in milliseconds
            query = f"SELECT * REPLACE (sampled_at::TIMESTAMP_MS AS sampled_at) FROM ({query})"
        sizes = f"ROW_GROUP_SIZE {group_rows}, DICTIONARY_SIZE_LIMIT {group_rows // 2}"
        copy = f"COPY ({query}) TO {quoted(path)} ({_PARQUET}, {sizes}, RETURN_STATS)"
        with self.db.cursor() as db:
            for name, source in sources.items():
                db.register(name, source)
            ((_, rows, size_bytes, _, stats, *_),) = db.execute(copy).fetchall()
        return File(path.name, rows, size_bytes, checksum(path), *_ranges(layout, stats))

    def write(self, table: str, query: str) -> list[File]:
        """Writes rows as sorted files of bounded size, each for its own stretch of time."""
        return [future.result() for future in self._begin_writing(table, query)]

    def _begin_writing(self, table: str, query: str) -> list[Future[File]]:
        layout = TABLES[table]
        column = layout.span[0] if layout.span else layout.order[0]
        key = column if layout.columns[column][0] == LONG else f"coalesce(epoch_ms({column}), -1)"
        rows, first, last = self.one(f"SELECT count(*), min({key}), max({key}) FROM ({query})")
        if not rows:
            return []
        # Undated rows get a file of their own, or its time range would admit it to every query.
        edges = {first, last + 1} | ({0} if first < 0 <= last else set())
        if (parts := ceil(rows / layout.file_rows)) > 1:
            fractions = [part / parts for part in range(1, parts)]
            edges |= set(self.one(f"SELECT quantile_disc({key}, {fractions}) FROM ({query})")[0])
        order = ", ".join(layout.order)
        return [
            self.writers.submit(
                self.write_file,
                table,
                f"FROM ({query}) WHERE {key} >= {low} AND {key} < {high} ORDER BY {order}",
            )
            for low, high in pairwise(sorted(edges))
        ]

    def swap(self, table: str, old: Iterable[File], new: Iterable[File]) -> None:
        names = {file.name for file in old}
        kept = [file for file in self.files(table) if file.name not in names]
        self.catalog.tables[table] = kept + [file for file in new if file.rows]

    def rewrite(self, table: str, files: Sequence[File], keep: str = "true") -> None:
        """Replaces files with new ones that hold those of their rows that satisfy `keep`."""
        if files:
            new = self.write(table, f"FROM {self.parquet(table, files)} WHERE {keep}")
            has_twins = any(file.has_twins for file in files)
            self.swap(table, files, [msgspec.structs.replace(file, has_twins=has_twins) for file in new])

    def replace(self, table: str, scope: Scope, choice: str, query: str) -> None:
        """Puts the rows of `query` in the place of those that `choice`, a join or WHERE clause, picks.

        Only the files in which something changes are rewritten. The difference is left in `TABLE_removed`
        and `TABLE_inserted`. What `query` reads must stay as it is until the table is next read.
        """
        files, layout = self.files(table, scope), TABLES[table]
        fresh = f"(SELECT {typed(table)} FROM ({query})) AS now"
        same = " AND ".join(f"was.{name} IS NOT DISTINCT FROM now.{name}" for name in layout.columns)
        (has_any,) = self.one(
            f"""CREATE OR REPLACE TABLE was AS FROM ({self.scan(table, files, located=True)}) {choice};
            CREATE OR REPLACE TABLE {table}_removed AS FROM was ANTI JOIN {fresh} ON {same};
            SELECT EXISTS (FROM was)"""
        )
        if has_any:
            self.db.execute(
                f"CREATE OR REPLACE TABLE {table}_differing AS FROM {fresh} ANTI JOIN was ON {same}"
            )
        self.db.execute(
            f"CREATE OR REPLACE VIEW {table}_inserted AS FROM {f'{table}_differing' if has_any else fresh}"
        )

        # What stays of a large file keeps its order, which spares a sort. A small one joins the new rows.
        merged, written = [f"FROM {table}_inserted"], []
        masks = self.db.execute(
            f"""SELECT parse_filename(filename), bitstring_agg(file_row_number, 0, $rows)::VARCHAR
            FROM {table}_removed GROUP BY ALL""",
            {"rows": max((file.rows for file in files), default=0)},
        )
        for name, mask in masks.fetchall():
            (file,) = (file for file in files if file.name == name)
            kept = (
                f"FROM {self.parquet(table, [file])} WHERE get_bit('{mask}'::BIT, file_row_number::INT) = 0"
            )
            self.swap(table, [file], [])
            if file.rows < layout.file_rows // 4:
                merged.append(kept)
            else:
                written.append(self.writers.submit(self.write_file, table, kept))
        self._pending[table] = written + self._begin_writing(table, " UNION ALL ".join(merged))

    def compact(self, fully: bool = False) -> None:
        """Merges small files of like size, so that a row is rewritten only a few times in its life."""
        for table, layout in TABLES.items():
            tiers = defaultdict(list)
            for file in self.files(table):
                if file.rows < layout.file_rows // 2:
                    is_dated = file.span_ms is not None and file.span_ms[0] >= 0
                    tiers[is_dated, 0 if fully else int(log(max(file.rows, 512), FAN_IN))].append(file)
            for files in tiers.values():
                if len(files) >= (2 if fully else FAN_IN):
                    self.rewrite(table, files)


def _ranges(layout: Table, stats: dict[str, dict[str, str]]) -> tuple[Any, Any, Any, Any]:
    """A file's time, node, job and ingest ranges, from the statistics that DuckDB gathers as it writes."""

    def extent(columns: Sequence[str], parse: Callable[[str], Any]) -> tuple[Any, Any] | None:
        found = [stats.get(f'"{name}"', {}) for name in columns]
        values = [parse(column[edge]) for column in found for edge in ("min", "max") if edge in column]
        # Only the first column must be filled: a job may lack an end, or a second id.
        return (min(values), max(values)) if values and found[0].get("null_count") == "0" else None

    def to_ms(text: str) -> int:
        return epoch_ms(datetime.fromisoformat(text).replace(tzinfo=UTC)) if ":" in text else int(text)

    return (
        extent(layout.span or (), to_ms),
        extent([name for name in layout.order[:1] if name in ("node", "place")], str),
        extent(("job_key", "raw_key"), int),
        extent(("ingest_id",), int),
    )
