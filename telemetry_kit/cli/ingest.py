import json
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from telemetry_kit.cli import common
from telemetry_kit.cli.common import AsJson, StoreDir
from telemetry_kit.errors import UsageError
from telemetry_kit.ingest import slurm
from telemetry_kit.store import Snapshot, catalog
from telemetry_kit.store.location import locate

if TYPE_CHECKING:
    from telemetry_kit.ingest.pipeline import Summary

LISTED_INPUTS = 20
Text = str | None


def ingest(
    paths: Annotated[list[str] | None, Argument(metavar="PATH...", help="Files, folders, patterns or -.")] = None,
    kind: Annotated[Text, Option(metavar="FORMAT", help="The format, if its content does not show it.")] = None,
    tz: Annotated[Text, Option(metavar="ZONE", help="The zone of times that give none.")] = None,
    node: Annotated[Text, Option(metavar="NAME", help="The node that a log is from.")] = None,
    job: Annotated[Text, Option(metavar="ID", help="The job that held a log's GPUs.")] = None,
    cluster: Annotated[Text, Option(metavar="NAME", help="The cluster that the data is from.")] = None,
    columns: Annotated[Text, Option(metavar="A,B,...", help="The columns of a file without a header.")] = None,
    gpus: Annotated[int | None, Option(min=1, metavar="N", help="GPUs in a log without an index column.")] = None,
    start: Annotated[Text, Option(metavar="TIME", help="When a log without times began.")] = None,
    interval: Annotated[float | None, Option(min=0.001, metavar="S", help="The step of such a log.")] = None,
    day_first: Annotated[bool | None, Option("--day-first/--month-first", help="How to read 03/04/2026.")] = None,
    sacct: Annotated[bool, Option("--sacct", help="Run sacct, continuing where it last stopped.")] = False,
    since: Annotated[Text, Option(metavar="DATE", help="With --sacct: start from then instead.")] = None,
    print_command: Annotated[bool, Option("--print-command", help="Print that sacct command only.")] = False,
    as_json: AsJson = False,
    store: StoreDir = None,
) -> None:
    """Add job records and power samples to the store, all of them or none.

    Example: tk ingest jobs.txt; tk ingest gpu.csv --node g01 --job 4711
    """
    root = locate(store)
    if bool(paths) == (sacct or print_command) or (since and paths):
        raise UsageError("name the files to ingest, or else give --sacct")
    if print_command:
        if not catalog.commits(root):
            return print(slurm.sacct_command(slurm.window_start(None, since, cluster), cluster))
        with Snapshot(root) as snapshot:
            return print(slurm.sacct_command(slurm.window_start(snapshot, since, cluster), cluster))

    from telemetry_kit.ingest import pipeline

    options = {"kind": kind, "tz": tz, "node": node, "job": job, "cluster": cluster, "columns": columns}
    options |= {"gpus": gpus, "start": start, "interval_s": interval, "day_first": day_first}
    with common.progress("Reading") as progress:
        if paths:
            summary = pipeline.ingest_paths(root, paths, progress, **options)
        else:
            summary = pipeline.ingest_sacct(root, since, progress, **options)
    _explain(summary)
    if as_json:
        print(json.dumps(asdict(summary), indent=1))
    else:
        print(f"Read {summary.rows:,} rows, added {summary.added:,}, rejected {summary.rejected:,}.")
    return None


def _explain(summary: "Summary") -> None:
    if len(summary.inputs) <= LISTED_INPUTS:
        for outcome in summary.inputs:
            counts = f": {outcome.kind}, {outcome.rows:,} rows" if outcome.kind else ""
            common.tell(outcome.path + counts, *(f"  {note}" for note in outcome.notes))
    else:
        kinds = Counter(outcome.kind or "skipped" for outcome in summary.inputs)
        notes = Counter(note for outcome in summary.inputs for note in outcome.notes)
        common.tell(", ".join(f"{kind}: {files:,} files" for kind, files in kinds.items()))
        common.tell(*(f"  {note} ({files:,} files)" for note, files in notes.most_common(LISTED_INPUTS)))
        if len(notes) > LISTED_INPUTS:
            common.tell(f"  {len(notes) - LISTED_INPUTS:,} more notes are hidden; --json gives them all.")
    if summary.rejected:
        common.tell('What was rejected is kept: tk sql "FROM rejects"')
    common.tell(*summary.notes)
