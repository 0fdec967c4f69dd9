"""Ingest of a wide sacct export with steps, beside slurm2sql."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from .inputs import cached, connect, scalar
from .measure import TK, Cost, Options, expect, ledger_j, number, side_by_side, timed
from .results import Result, faster, skipped

_STAND_IN = '#!/bin/sh\nexec cat "$(dirname "$0")/slurm2sql.txt"\n'


def generate(work: Path, jobs: int) -> Path:
    """A folder with the export, its energy, and a `sacct` that replays the same rows to slurm2sql."""

    def fill(folder: Path) -> None:
        database = connect()
        query = Path(__file__).with_suffix(".sql").read_text()
        database.execute(f"CREATE TABLE records AS {query}", {"jobs": jobs})
        database.table("records").write_csv(str(folder / "sacct.txt"), sep="|")
        # slurm2sql asks for this field twice, and for a separator of its own.
        replay = database.sql("SELECT *, TRESUsageOutTot AS Repeated FROM records")
        replay.write_csv(str(folder / "slurm2sql.txt"), sep=";|;")
        (folder / "sacct").write_text(_STAND_IN)
        (folder / "sacct").chmod(0o755)
        energy_j = scalar(database, "SELECT sum(ConsumedEnergyRaw) FROM records WHERE '.' NOT IN JobID")
        (folder / "energy_j").write_text(str(energy_j))

    return cached(work / f"sacct-{jobs}", fill)


def run(options: Options) -> Iterator[Result]:
    jobs = options.scaled(100_000)
    work = f"Ingest {jobs:,} sacct jobs with steps"
    folder = generate(options.work, jobs)
    energy_j = float((folder / "energy_j").read_text())

    def tk() -> Cost:
        store = options.scratch("sacct-store")
        cost = timed(TK, "ingest", folder / "sacct.txt", "--store", store)
        expect("The number of jobs", number(store, "SELECT count(*) FROM jobs"), jobs)
        expect("The jobs' energy", ledger_j(store), energy_j, 1e-9)
        return cost

    def slurm2sql() -> Cost:
        file = options.scratch("slurm2sql.db")
        path = f"PATH={folder}{os.pathsep}{os.environ['PATH']}"
        cost = timed("env", path, options.peers, "-m", "slurm2sql", file)
        with closing(sqlite3.connect(file)) as database:
            (found_j,) = database.execute("SELECT total(ConsumedEnergy) FROM allocations").fetchone()
        expect("slurm2sql's energy", found_j, energy_j, 1e-9)
        return cost

    if install := options.missing_peer("slurm2sql"):
        yield Result(work, str(side_by_side({"tk": tk}, options.runs)["tk"]))
        yield skipped(work, f"slurm2sql: {install}")
    else:
        costs = side_by_side({"tk": tk, "slurm2sql": slurm2sql}, options.runs)
        yield faster(work, costs["tk"], "slurm2sql", costs["slurm2sql"], 20)
