"""Ingest of a 100 ms nvidia-smi log of eight GPUs: time, memory and size on disk."""

import sys
from collections.abc import Iterator
from pathlib import Path

from .inputs import cached, connect, scalar
from .measure import SCRIPTS, TK, Cost, Options, expect, ledger_j, number, side_by_side, timed
from .results import Result, at_most, faster, skipped, within

GPUS = 8
REAL_LOG = Path(__file__).parents[2] / "shared" / "data" / "nvidia-smi" / "8xh100-no-index-100ms.csv"
REAL_LOG_ROWS, REAL_LOG_J = 24_000, 441_872.2

# Row i belongs to GPU i % 8. The load changes every minute, and every reading is noisy.
_MODEL = f"""
CREATE MACRO at_ms(i) AS i // {GPUS} * 100 + pick(i // {GPUS}, 0, 20) + i % {GPUS} * 2 + pick(i, 1, 2);
CREATE MACRO minute_of(i) AS i // (600 * {GPUS});
CREATE MACRO busy(i) AS 0.8 * sqrt(uniform(minute_of(i), 2)) + 0.2 * uniform(i, 3);
CREATE MACRO power_w(i) AS round(70 + 600 * busy(i) + 20 * uniform(i, 4), 2);
"""
_LOG = f"""
SELECT
    strftime(TIMESTAMP '2026-04-06' + to_milliseconds(at_ms(i)), '%Y/%m/%d %H:%M:%S.%g') AS "timestamp",
    ' ' || i % {GPUS} AS " index",
    printf(' %.2f W', power_w(i)) AS " power.draw [W]",
    ' ' || (100 * busy(i))::INT || ' %' AS " utilization.gpu [%]",
    ' ' || (50 * busy(i))::INT + pick(i, 5, 10) || ' %' AS " utilization.memory [%]",
    ' ' || 20000 + pick(minute_of(i), 6, 50000) + 2 * pick(i, 7, 8) || ' MiB' AS " memory.used [MiB]",
    ' ' || 1980 - 15 * pick(i, 8, 6) || ' MHz' AS " clocks.current.sm [MHz]",
    ' ' || (35 + 35 * busy(i))::INT AS " temperature.gpu"
FROM readings
"""
_ENERGY_J = f"""
SELECT sum((power_w(i - {GPUS}) + power_w(i)) / 2 * (at_ms(i) - at_ms(i - {GPUS})) / 1000)
FROM readings WHERE i >= {GPUS}
"""


def generate(work: Path, rows: int) -> Path:
    """A folder with `log.csv` and its energy."""

    def fill(folder: Path) -> None:
        database = connect()
        database.execute(f"{_MODEL} CREATE VIEW readings AS FROM range({rows}) AS numbers(i)")
        database.sql(_LOG).write_csv(str(folder / "log.csv"))
        (folder / "energy_j").write_text(str(scalar(database, _ENERGY_J)))

    return cached(work / f"gpu-log-{rows}", fill)


def _ingest(options: Options, log: Path, rows: int, energy_j: float) -> tuple[Cost, Path]:
    store = options.scratch("gpu-store")
    cost = timed(TK, "ingest", log, "--node", "g01", "--store", store)
    expect("The number of GPU samples", number(store, "SELECT count(*) FROM gpu_samples"), rows)
    expect("The log's energy", ledger_j(store), energy_j, 1e-6)
    return cost, store


def _ingest_generated(options: Options, rows: int) -> Cost:
    folder = generate(options.work, rows)
    return _ingest(options, folder / "log.csv", rows, float((folder / "energy_j").read_text()))[0]


def _size_on_disk(options: Options) -> Iterator[Result]:
    work = "Size of a real H100 log"
    if not REAL_LOG.exists():
        yield skipped(work, f"`{REAL_LOG.name}` is not in `../shared/data/nvidia-smi`")
        return
    _, store = _ingest(options, REAL_LOG, REAL_LOG_ROWS, REAL_LOG_J)
    samples_bytes = sum(path.stat().st_size for path in (store / "gpu_samples").rglob("*.parquet"))
    store_bytes = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    yield at_most(f"{work}: samples", samples_bytes / REAL_LOG_ROWS, 4, "bytes a row")
    yield Result(f"{work}: whole store", f"{store_bytes / REAL_LOG_ROWS:.2f} bytes a row")


def run(options: Options) -> Iterator[Result]:
    rows = options.scaled(5_000_000 // GPUS) * GPUS
    work = f"Ingest {rows:,} nvidia-smi rows"
    files = (generate(options.work, rows) / "log.csv", options.scratch("peer.parquet"))
    contenders = {
        "tk": lambda: _ingest_generated(options, rows),
        "Polars": lambda: timed(sys.executable, SCRIPTS / "with_polars.py", *files),
    }
    if install := options.missing_peer("pandas", "pyarrow"):
        yield skipped(work, f"pandas: {install}")
    else:
        contenders["pandas"] = lambda: timed(options.peers, SCRIPTS / "with_pandas.py", *files)
    costs = side_by_side(contenders, options.runs)
    if "pandas" in costs:
        yield faster(work, costs["tk"], "pandas", costs["pandas"], 10)
    yield within(work, costs["tk"], "Polars", costs["Polars"], 2)
    yield at_most(f"{work}: memory", costs["tk"].peak_bytes / 1e9, 1, "GB")
    yield from _size_on_disk(options)


def run_tenfold(options: Options) -> Iterator[Result]:
    rows = options.scaled(50_000_000 // GPUS) * GPUS
    work = f"Ingest {rows:,} nvidia-smi rows"
    cost = _ingest_generated(options, rows)
    yield Result(work, str(cost))
    yield at_most(f"{work}: memory", cost.peak_bytes / 1e9, 1, "GB")
