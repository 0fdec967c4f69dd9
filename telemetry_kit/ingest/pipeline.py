"""An ingest: read every input, then add them all, with the ledger that follows, in one commit."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
import polars as pl

from telemetry_kit import sources
from telemetry_kit.accounting.ledger import Ledger
from telemetry_kit.errors import TkError
from telemetry_kit.ingest import facts, slurm, upkeep
from telemetry_kit.ingest.inputs import Input, digest, find
from telemetry_kit.ingest.staging import Staging
from telemetry_kit.schema import DATED_FROM, PRUNABLE
from telemetry_kit.settings import epoch_ms
from telemetry_kit.sources import Batch, Options, Tally
from telemetry_kit.store import Draft, File, create

Progress = Callable[[str], None]
SHOWN_REJECTS = 3


@dataclass
class Outcome:
    """What became of one input."""

    path: str
    kind: str | None = None  # None where it was skipped
    rows: int = 0
    rejected: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass
class Summary:
    rows: int
    added: int
    rejected: int
    inputs: list[Outcome]
    notes: list[str]


class _Entry(NamedTuple):
    """A row of `ingests`, as far as it identifies an input."""

    ingest_id: int
    path: str
    digest: str
    size_bytes: int
    options: str


def _quietly(_: str) -> None:
    pass


def ingest_paths(
    root: Path, paths: Iterable[str | Path], progress: Progress = _quietly, **options: Any
) -> Summary:
    """Ingests files, folders, patterns and `-`, making the store if need be. `options` are those of `Options`."""
    with TemporaryDirectory(prefix="tk-") as scratch:
        inputs = find(paths, root, Path(scratch))
        create(root)
        with Draft(root) as draft:
            return _Ingest(draft, options, progress).run(inputs)


def ingest_sacct(
    root: Path, since: str | date | None = None, progress: Progress = _quietly, **options: Any
) -> Summary:
    """Runs `sacct` and ingests its answer. Without `since`, it continues where it stopped."""
    create(root)
    with Draft(root) as draft:
        cluster, now = options.get("cluster"), datetime.now(UTC)
        progress("Running sacct")
        slurm.run(
            slurm.sacct_arguments(slurm.window_start(draft, since, cluster), cluster), draft.scratch / "sacct"
        )

        def remember() -> None:
            draft.catalog.sacct_until_ms = draft.catalog.sacct_until_ms | {cluster or "": epoch_ms(now)}

        return _Ingest(draft, options, progress).run([Input(draft.scratch / "sacct", "sacct")], remember)


class _Ingest:
    def __init__(self, draft: Draft, given: dict[str, Any], progress: Progress) -> None:
        self.draft, self.progress = draft, progress
        site = msgspec.structs.replace(draft.site, timezone=given["tz"]) if given.get("tz") else draft.site
        start = given.get("start") and site.moment(given["start"]).replace(tzinfo=None)
        self.options = Options(**given | {"tz": site.zone.key, "start": start})
        self._zone_source = (
            "--tz"
            if given.get("tz")
            else "the site's zone"
            if site.timezone
            else "this machine's zone; --tz gives another"
        )
        self.staging = Staging(draft)
        self.outcomes: list[Outcome] = []
        self._read: dict[_Entry, Input] = {}
        self._entries: list[_Entry] = []
        self._related_at: dict[int, list[_Entry]] = {}
        self._last_id = 0

    def run(self, inputs: Sequence[Input], also: Callable[[], None] = lambda: None) -> Summary:
        """`also` makes further changes in the same commit."""
        entries = {self._identify(source): source for source in inputs}
        self._entries = list(entries)
        held = {_identity(old): old for old in self._related()}
        for number, (entry, source) in enumerate(entries.items(), 1):
            self.progress(f"Reading {source.path.name} ({number} of {len(entries)})")
            if old := held.get(_identity(entry)):
                counts = "SELECT kind, rows, rejected FROM ingests WHERE ingest_id = $id"
                known = self.draft.one(counts, id=old.ingest_id)
                self.outcomes.append(Outcome(source.label, *known, ["It is in the store already."]))
            else:
                self.outcomes.append(self._stage(entry, source))
        if not any(outcome.kind for outcome in self.outcomes):
            raise TkError(f"no file here is in a known format ({', '.join(sources.KINDS)})")
        sighted = self.staging.finish()
        self.progress("Updating the ledger")
        added = self.draft.transact(lambda: self._apply(sighted, also))
        rows, rejected = (
            sum(getattr(outcome, name) for outcome in self.outcomes) for name in ("rows", "rejected")
        )
        return Summary(rows, added, rejected, self.outcomes, upkeep.warnings(self.draft))

    def _identify(self, source: Input) -> _Entry:
        # Ids follow the clock, so the files of one ingest are found by their range of ids.
        self._last_id = max(time.time_ns() // 1000, self._last_id + 1)
        size_bytes = source.path.stat().st_size
        options = msgspec.json.encode(self.options).decode()
        return _Entry(self._last_id, source.label, digest(source.path, size_bytes), size_bytes, options)

    def _related(self) -> list[_Entry]:
        """Earlier ingests of the same content or from the same place, as of the draft's commit."""
        commit = self.draft.catalog.commit
        if commit not in self._related_at:
            self._related_at[commit] = self._look_up(self._entries) if self.draft.files("ingests") else []
        return self._related_at[commit]

    def _look_up(self, entries: Sequence[_Entry]) -> list[_Entry]:
        self.draft.load(
            "arriving", {"path": "VARCHAR", "digest": "VARCHAR"}, (entry[1:3] for entry in entries)
        )
        rows = self.draft.run(
            f"""SELECT {", ".join(_Entry._fields)} FROM ingests WHERE digest IN (SELECT digest FROM arriving)
            UNION
            (SELECT {", ".join(_Entry._fields)} FROM ingests SEMI JOIN arriving USING (path)
            QUALIFY ingest_id = max(ingest_id) OVER (PARTITION BY path))"""
        )
        return [_Entry(*row) for row in rows.fetchall()]

    def _stage(self, entry: _Entry, source: Input) -> Outcome:
        tally, outcome, firsts = Tally(), Outcome(source.label), []
        try:
            for batch in sources.read(source.path, self.options, tally):
                self.staging.add(batch, entry.ingest_id)
                if batch.table == "rejects":
                    shown = batch.frame.head(max(SHOWN_REJECTS - outcome.rejected, 0))
                    outcome.notes += [
                        f"Line {line}: {why}" for line, why in shown["line", "reason"].iter_rows()
                    ]
                    outcome.rejected += batch.frame.height
                elif batch.table in PRUNABLE and batch.frame.height:
                    firsts.append(batch.frame["sampled_at"].min())
                self.progress(f"Reading {source.path.name}: {tally.rows:,} rows")
        except TkError as error:
            if isinstance(error, sources.UnknownFormat) and not source.is_named:
                return replace(outcome, notes=["Skipped: it is in no known format."])
            raise TkError(f"{source.label}: {error}") from None
        first_at = min(
            (first for first in firsts if isinstance(first, datetime) and first >= DATED_FROM), default=None
        )
        outcome.kind, outcome.rows = tally.kind, tally.rows
        outcome.notes[:0] = tally.notes + tally.used_tz * [
            f"Times without a zone were read in {self.options.tz} ({self._zone_source})."
        ]
        if first_at and first_at.replace(tzinfo=UTC).timestamp() * 1000 < self.draft.catalog.pruned_before_ms:
            outcome.notes.append("Its samples from before the store was pruned do not change the ledger.")
        row = entry._asdict() | {
            "kind": tally.kind,
            "ingested_at": datetime.now(UTC).replace(tzinfo=None, microsecond=0),
            "first_sample_at": first_at,
            "rows": outcome.rows,
            "rejected": outcome.rejected,
        }
        self.staging.add(Batch("ingests", pl.DataFrame([row])), entry.ingest_id)
        self._read[entry] = source
        return outcome

    def _superseded(self) -> list[int]:
        """Ingests that the new ones replace: the same content read another way, or a log before it grew."""
        by_digest, by_path = ({getattr(new, key): new for new in self._read} for key in ("digest", "path"))
        outcomes = {outcome.path: outcome for outcome in self.outcomes}
        superseded, reread = [], []
        for old in self._related():
            same, later = by_digest.get(old.digest), by_path.get(old.path)
            if same and (same.options != old.options or _identity(same) == _identity(old)):
                new = same
            elif (
                later
                and later.size_bytes > old.size_bytes
                and digest(self._read[later].path, old.size_bytes) == old.digest
            ):
                new = later
            else:
                continue
            superseded.append(old.ingest_id)
            if new.options != old.options:
                reread.append(old.ingest_id)
                note = "It replaces an earlier ingest of the same content with other options."
                outcomes[new.path].notes += [note] * (note not in outcomes[new.path].notes)
        if reread:
            facts.require_whole(self.draft, reread)
        return superseded

    def _apply(self, sighted: list[File], also: Callable[[], None]) -> int:
        draft, staged = self.draft, self.staging.files
        also()
        if not self._read:
            return 0
        if not draft.is_stale:
            draft.catalog.node_types = draft.site.ledger_settings
        data = [
            (table, file)
            for table, files in staged.items()
            for file in files
            if table not in ("rejects", "ingests")
        ]
        superseded = self._superseded()
        # What a grown log had before is not new, although it is about to be replaced.
        known_before = sum(facts.find_twins(draft, *entry)[0] for entry in data) if superseded else 0
        ledger = Ledger(draft)
        facts.remove(ledger, superseded)
        known = max(facts.add(ledger, staged), known_before)
        if sighted:
            draft.swap("job_records", [], sighted)
            ledger.note({"job_records": sighted})
        ledger.settle()
        facts.name_hosts(draft)
        return max(sum(file.rows for _, file in data) - known - self.staging.repeats, 0)


def _identity(entry: _Entry) -> tuple[str, str, str]:
    # Some formats carry a job or node in the file's name.
    return entry.digest, entry.options, Path(entry.path).name
