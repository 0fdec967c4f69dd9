"""A job's time series and a month's report from a large store, beside the cost of starting at all."""

import itertools
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from . import cluster
from .inputs import connect
from .measure import SCRIPTS, TK, Options, answer, expect, number, side_by_side, timed
from .results import Result, within

_REPORT = ("ereport", "-u", "all", "-s", "2026-04-01", "-e", "2026-05-01")


def _check(store: Path, month: cluster.Month) -> None:
    expect("The number of jobs", number(store, "SELECT count(*) FROM jobs"), month.jobs)
    expect("The number of samples", number(store, "SELECT count(*) FROM node_samples"), month.samples)
    report = answer(store, *_REPORT)
    expect("The month's energy", sum(row["energy_j"] for row in report), month.energy_j, 1e-5)
    expect("The number of users", sum(row["kind"] == "named" for row in report), month.users)
    for job_id, node_s, energy_j in month.probes:
        slices = answer(store, "eacct", "-j", job_id, "-r")
        expect(f"The number of slices of job {job_id}", len(slices), node_s / 10, 0.03)
        power_w = statistics.fmean(row["power_w"] for row in slices)
        expect(f"The node power of job {job_id}", power_w, energy_j / node_s, 0.03)


def run(options: Options) -> Iterator[Result]:
    inputs = cluster.generate(options)
    month = cluster.month_of(inputs)
    store, build_cost = cluster.month_store(inputs)
    _check(store, month)
    yield Result(f"Build a store of {month.jobs:,} jobs and {month.samples:,} samples", str(build_cost))

    one_row = options.scratch("one-row.parquet")
    connect().sql("SELECT 1 AS job_id").write_parquet(str(one_row))
    job_ids = itertools.cycle(job_id for job_id, _, _ in month.probes)
    contenders = {
        "floor": lambda: timed(sys.executable, SCRIPTS / "floor.py", one_row),
        "eacct": lambda: timed(TK, "eacct", "-j", next(job_ids), "-r", "--store", store),
        "ereport": lambda: timed(TK, *_REPORT, "--store", store),
    }
    costs = side_by_side(contenders, options.runs * len(month.probes))
    yield within("`tk eacct -j J -r` on that store", costs["eacct"], "floor", costs["floor"], 1.5)
    yield within("`tk ereport -u all` for its month", costs["ereport"], "floor", costs["floor"], 2)
