import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from telemetry_kit.accounting import jobs
from telemetry_kit.accounting.factors import Factors
from telemetry_kit.accounting.selection import Selection
from telemetry_kit.cli import common
from telemetry_kit.cli.common import AsJson, Output, ParquetFile, StoreDir, UseSample
from telemetry_kit.errors import TkError, UsageError
from telemetry_kit.reports import eacct as layout
from telemetry_kit.reports import export, table

DEFAULT_JOBS = 5
Text = str | None


def eacct(
    event_jobs: Annotated[Text, typer.Argument(metavar="[JOB]", help="The same as -j, as in: -x JOB.")] = None,
    job: Annotated[list[str] | None, Option("--jobs", "-j", metavar="JOB[.STEP],...", help="These jobs.")] = None,
    jobs_file: Annotated[Path | None, Option(metavar="FILE", help="The jobs listed in a file; - reads them.")] = None,
    user: Annotated[Text, Option("--user", "-u", metavar="NAME", help="This user's jobs.")] = None,
    application: Annotated[Text, Option("--app-id", "-a", metavar="NAME", help="This application's jobs.")] = None,
    tag: Annotated[Text, Option("--tag", "-t", metavar="TAG", help="Jobs with this energy tag.")] = None,
    name: Annotated[Text, Option(metavar="PATTERN", help="Jobs whose name matches, as in 'train*'.")] = None,
    work_dir: Annotated[Text, Option("--workdir", metavar="DIR", help="Jobs run in or below a folder.")] = None,
    start: Annotated[Text, Option("--start-time", "-s", metavar="DATE", help="Jobs that started from then.")] = None,
    end: Annotated[Text, Option("--end-time", "-e", metavar="DATE", help="Jobs that had ended by then.")] = None,
    limit: Annotated[
        Text, Option("--limit", "-n", metavar="N|all", help="The latest N jobs (default 5); with -r or -x, N rows.")
    ] = None,
    per_node: Annotated[bool, Option("--long-apps", "-l", help="A row for each node.")] = False,
    loops: Annotated[bool, Option("--loops", "-r", help="EAR's loops, or 10 s slices of power samples.")] = False,
    events: Annotated[bool, Option("--events", "-x", help="The jobs' events.")] = False,
    power_signature: Annotated[bool, Option("--no-mpi", "-m", help="Show EAR's daemon's power and time.")] = False,
    letters: Annotated[Text, Option("--format", "-F", metavar="LETTERS", help="The columns, as in jxtpS.")] = None,
    csv: Annotated[
        Path | None, Option("--csv", "-c", metavar="FILE", help="Save measured rows in EAR's 6.x layout.")
    ] = None,
    parquet: ParquetFile = None,
    as_json: AsJson = False,
    store: StoreDir = None,
    sample: UseSample = False,
) -> None:
    """Show what jobs used. Step sb is the whole run.

    Example: tk eacct -j 1514938 -r
    """
    if loops and events:
        raise UsageError("give -r or -x, not both")
    layout.check_letters(letters or "")
    output = Output(as_json, export.STDOUT if csv == Path("no_file") else csv, parquet)
    ids = re.findall(r"(?:\[[^\]]*\]|[^\s,])+", " ".join([*(job or []), event_jobs or "", _listed(jobs_file)]))
    if not ids and (job or jobs_file):
        raise TkError("no job id is given")
    count, counts_rows = _count(limit), loops or events
    job_limit = None if counts_rows else count
    if not ids and limit is None:
        job_limit = DEFAULT_JOBS
    folder = work_dir and str(Path(work_dir).expanduser().absolute())
    selection = Selection(ids, user, application, tag, name, folder, start, end, job_limit)

    with common.open_store(store, sample, output) as snapshot:
        if counts_rows:
            answer = (jobs.loops if loops else jobs.events)(snapshot, selection)
        else:
            answer = jobs.steps(snapshot, selection, per_node, power_signature)
        rows, notes = answer.rows, answer.notes
        if counts_rows and count is not None and (total := len(rows)) > count:
            rows = rows.limit(count)
            notes.append(f"These are the first {count:,} of {total:,} rows; -n all shows every one.")

        if output.csv and not events:
            from telemetry_kit.reports import ear_csv

            lines = ear_csv.layout(snapshot, loops, count if loops else None, notes)
            export.save(lines, ear_csv.write, output.csv, snapshot.root)
            replace(output, csv=None).write(snapshot, rows)
        elif not output.is_table:
            output.write(snapshot, rows)
        elif events:
            common.print_table(table.any_columns(rows))
        elif found := table.fetch(rows):
            default = layout.LOOPS if loops else layout.PER_NODE if per_node else layout.SUMMARY
            columns = layout.columns(found, letters or default, snapshot.site.zone, keep_empty=bool(letters))
            keys = [column for column in columns if column.header in ("JOB-STEP", "NODE", "TIMESTAMP")]
            common.print_table(columns, keys)
            notes += layout.legend(found)
            if "B" in (letters or ""):
                factors = Factors(snapshot.site)
                notes += factors.notes(factors.all_periods(), None)
        else:
            notes.append("These jobs have no loops and no power samples." if loops else "No jobs found.")
    common.tell(*notes)


def _listed(path: Path | None) -> str:
    if path is None:
        return ""
    return re.sub("#.*", "", sys.stdin.read() if path == Path("-") else path.read_text("utf-8-sig", "replace"))


def _count(limit: str | None) -> int | None:
    if limit in (None, "all"):
        return None
    if not re.fullmatch("[1-9][0-9]{0,11}", limit or ""):
        raise UsageError(f"-n takes a number above 0, or all, not {limit!r}")
    return int(limit or "")
