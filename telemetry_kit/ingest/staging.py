"""Writes readers' batches as files of facts, which are not live until a commit names them."""

from collections import defaultdict

import msgspec
import polars as pl

from telemetry_kit.accounting.ledger import show_as_changed
from telemetry_kit.schema import FACTS
from telemetry_kit.sources import Batch
from telemetry_kit.store import Draft, File
from telemetry_kit.store.snapshot import sql_file, typed

# The numbers that look-ups search, by the column that each is made from.
_KEYS = {"job_key": "coalesce(job_id, row_key)", "raw_key": "job_id_raw"}
_SIGHTED_IN = {"step_records", "app_signatures", "loop_signatures", "gpu_samples", "task_samples"}


class _Stream:
    """Shows DuckDB a frame as an Arrow stream. Given the frame itself, it would ask for PyArrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


class Staging:
    """Gathers batches, so that a folder of small inputs makes a few files of a useful size."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.files: dict[str, list[File]] = defaultdict(list)
        self.repeats = 0  # readings that a file holds more than once
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)

    def add(self, batch: Batch, ingest_id: int) -> None:
        if batch.frame.is_empty():
            return
        frames = self._waiting[batch.table]
        frames.append(batch.frame.with_columns(ingest_id=pl.lit(ingest_id, pl.Int64)))
        if sum(frame.height for frame in frames) >= FACTS[batch.table].file_rows // 2:
            self._flush(batch.table)

    def finish(self) -> list[File]:
        """Writes what is waiting, and returns the records of jobs that other rows show to exist."""
        for table in list(self._waiting):
            self._flush(table)
        if not _SIGHTED_IN & self.files.keys():
            return []
        self.draft.run(sql_file("ledger/begin"))
        show_as_changed(self.draft, self.files)
        self.draft.run(f"CREATE OR REPLACE TABLE sighted AS {sql_file('ledger/sightings')}")
        present = self.draft.db.table("sighted").columns
        return self.draft.write("job_records", f"SELECT {typed('job_records', present)} FROM sighted")

    def _flush(self, table: str) -> None:
        layout = FACTS[table]
        frame = pl.concat(self._waiting.pop(table), how="diagonal_relaxed").drop(pl.selectors.by_dtype(pl.Null))
        # Every file has the columns that order it and place it in time, whatever its input had.
        needed = {*layout.order, *(layout.span or ())} | ({"job_id", "row_key", "job_id_raw"} if "job_key" in layout.columns else set())
        frame = frame.with_columns(pl.lit(None, pl.String).alias(name) for name in needed - {*frame.columns, *_KEYS})
        keys = {key: source for key, source in _KEYS.items() if key in layout.columns}
        keyed = "".join(f", job_key_of({source}) AS {key}" for key, source in keys.items())
        self.draft.db.register("incoming", _Stream(frame))
        rows = f"SELECT {typed(table, [*frame.columns, *keys])} FROM (SELECT *{keyed} FROM incoming)"
        file = self.draft.write_file(table, f"{rows} ORDER BY {', '.join(layout.order)}")
        self.draft.db.unregister("incoming")
        if layout.is_series and (repeats := frame.height - frame.n_unique(list(layout.order))):
            self.repeats += repeats
            file = msgspec.structs.replace(file, has_twins=True)
        self.files[table].append(file)
