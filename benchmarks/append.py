"""Five-minute ingests into a large store, beside the same ingests into empty ones."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from . import cluster
from .inputs import connect
from .measure import TK, Options, expect, ledger_j, number, timed, typical
from .results import Result, within


def _check(store: Path, inputs: Path, deliveries: list[Path], added_j: float) -> None:
    exports = [export for delivery in deliveries for export in delivery.glob("sacct.txt")]
    jobs = cluster.month_of(inputs).jobs + sum(export.read_text().count("\n") - 1 for export in exports)
    expect("The number of jobs", number(store, "SELECT count(*) FROM jobs"), jobs)

    # The month's last poll opens the first new interval.
    database = connect()
    database.read_parquet(str(max((inputs / "month").glob("*.parquet")))).create_view("last_day")
    database.read_csv([str(delivery / "nodes.csv") for delivery in deliveries]).create_view("delivered")
    last_poll = "FROM last_day WHERE sampled_at = (SELECT max(sampled_at) FROM last_day)"
    metered_j = cluster.metered_j(database, f"({last_poll} UNION ALL FROM delivered)")
    expect("The added energy", added_j, metered_j, 2e-3)


def run(options: Options) -> Iterator[Result]:
    inputs = cluster.generate(options)
    deliveries = sorted((inputs / "deliveries").iterdir())[: options.scaled(cluster.DELIVERIES)]
    large = cluster.linked_copy(cluster.month_store(inputs)[0], options.scratch("large-store"))
    blank = cluster.empty_store(inputs, options.scratch("blank-store"))
    before_j = ledger_j(large)
    into_large, into_empty = [], []
    for delivery in deliveries:
        empty = cluster.linked_copy(blank, options.scratch("empty-store"))
        into_large.append(timed(TK, "ingest", delivery, "--store", large))
        into_empty.append(timed(TK, "ingest", delivery, "--store", empty))
    _check(large, inputs, deliveries, ledger_j(large) - before_j)

    work = f"Add five minutes to the large store (mean of {len(deliveries)})"
    cost, empty_cost = (typical(costs, statistics.fmean) for costs in (into_large, into_empty))
    yield within(work, cost, "empty store", empty_cost, 1.5)
    yield Result("The slowest of those ingests", str(max(into_large)))
