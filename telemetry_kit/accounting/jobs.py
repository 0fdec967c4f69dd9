"""What jobs used, by step, by node or over time: `tk eacct`.

Each question fills the table `lines` with signatures, which `sql/queries/figures.sql` sums up.
"""

from telemetry_kit.accounting.answer import Answer
from telemetry_kit.accounting.factors import Factors, load_periods
from telemetry_kit.accounting.selection import Selection, pick
from telemetry_kit.errors import TkError
from telemetry_kit.schema import FACTS, GPU_READINGS
from telemetry_kit.store import Scope, Snapshot
from telemetry_kit.store.snapshot import sql_file

_SAMPLE_REACH_MS = 3_600_000  # how far outside a run to look for the samples that shape its edges

_NOT_OF_STEPS = "sampled_at, iteration_s, elapsed_s"
_NOT_OF_LOOPS = "nodes, started_at, ended_at, measured_j, estimated_j, coverage, bound, carbon_g"


def steps(
    store: Snapshot, selection: Selection, per_node: bool = False, power_signature: bool = False
) -> Answer:
    """A row for each run (step `sb`) and for each of its steps and applications."""
    scope, notes = pick(store, selection)
    load_periods(store, Factors(store.site).all_periods())
    query = sql_file("queries/steps").replace("{gpu_readings}", GPU_READINGS)
    _define(store, query, scope)
    store.execute(query, per_node=per_node, power_signature=power_signature)
    missing = "SELECT job_id || '.' || step FROM (SELECT run_id, job_id, unnest(steps) AS step FROM picked)"
    found = (
        "SELECT job_id || '.' || step_id FROM (SELECT run_id, step_id FROM lines) JOIN picked USING (run_id)"
    )
    if unknown := store.db.execute(f"{missing} EXCEPT {found}").fetchall():
        if not store.db.execute("FROM lines LIMIT 1").fetchall():
            raise TkError(f"the store has no step {unknown[0][0]}")
        notes += [f"The store has no step {step}." for (step,) in sorted(unknown)[:5]]
    return Answer(
        store.db.sql(f"SELECT * EXCLUDE ({_NOT_OF_STEPS}) FROM ({sql_file('queries/figures')})"), notes
    )


def loops(store: Snapshot, selection: Selection) -> Answer:
    """EAR's loops; for a run without any, 10 s slices of the power samples on its nodes."""
    scope, notes = pick(store, selection)
    columns = {name: kind for name, (kind, _) in FACTS["loop_signatures"].columns.items()} | _LOOP_EXTRAS
    store.db.execute(
        f"CREATE OR REPLACE TABLE lines ({', '.join(f'{name} {kind}' for name, kind in columns.items())})"
    )
    if store.files("loop_signatures", scope._replace(spans_ms=None)):
        _define(store, sql_file("queries/loops"), scope)
        store.execute(sql_file("queries/loops"))
    store.run(sql_file("queries/sampled"), scope)
    region = store.region_scope("sampled", _SAMPLE_REACH_MS)
    if region.spans_ms and region.nodes:
        store.run(
            sql_file("queries/slices"),
            region,
            first_ms=min(span[0] for span in region.spans_ms),
            last_ms=max(span[1] for span in region.spans_ms),
            first_node=region.nodes[0],
            last_node=region.nodes[1],
        )
    shown = f"* EXCLUDE ({_NOT_OF_LOOPS}) REPLACE (power_w * duration_s AS energy_j)"
    return Answer(store.db.sql(f"SELECT {shown} FROM ({sql_file('queries/figures')})"), notes)


_LOOP_EXTRAS = {
    "run_id": "BIGINT",
    "application": "VARCHAR",
    "line": "STRUCT(run_id BIGINT, step_id VARCHAR, app_id BIGINT, stamp VARCHAR)",
    "nodes": "INT",
    "bound": "VARCHAR",
    **dict.fromkeys(("started_at", "ended_at"), "TIMESTAMP"),
    **dict.fromkeys(
        ("duration_s", "energy_j", "measured_j", "estimated_j", "coverage", "carbon_g", "gpu_power_w"),
        "DOUBLE",
    ),
}


def events(store: Snapshot, selection: Selection) -> Answer:
    """The events of the chosen jobs, newest first."""
    _, notes = pick(store, selection)
    store.run(
        """CREATE OR REPLACE TABLE job_events AS
        SELECT occurred_at, event_type, job_id, step_id, value, node FROM events
        WHERE EXISTS (
            FROM picked WHERE events.job_id IN (picked.job_id, job_id_raw)
                AND (steps IS NULL OR list_contains(steps, step_id)))
        ORDER BY occurred_at DESC, node, job_id, step_id, event_type"""
    )
    return Answer(store.db.table("job_events"), notes)


def _define(store: Snapshot, query: str, scope: Scope) -> None:
    """Records are found by id alone, since one with a wrong clock lies outside its run; the rest by time."""
    store.define(query, scope)
    store.define(
        "stored.step_records stored.app_signatures stored.loop_signatures", scope._replace(spans_ms=None)
    )
