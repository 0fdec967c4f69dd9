"""The energy report as a table, with its total."""

from collections.abc import Sequence

from telemetry_kit.accounting.periods import CALENDAR, J_PER_KWH
from telemetry_kit.reports.table import MISSING, Column, Row, amount

_KINDS = {"no_job": "(no job)", "unknown": "(unknown)", "undated": "(undated)"}
_SUMMED = ("energy_j", "measured_j", "estimated_j", "no_job_j", "power_w", "carbon_g", "cost")


def columns(rows: Sequence[Row], by: str | None, currency: str | None) -> list[Column]:
    if by in CALENDAR:
        rows = sorted(rows, key=lambda row: row["name"] or "~")
    total: Row = {"name": "TOTAL"}
    for name in _SUMMED:
        values = [row[name] for row in rows]
        total[name] = None if None in values or (name == "power_w" and by in CALENDAR) else sum(values)
    lines = [*rows, total] if len(rows) > 1 else rows

    def figures(header: str, name: str, per: float) -> Column:
        return Column(
            header, [amount(None if line[name] is None else line[name] / per) for line in lines], True
        )

    found = [
        Column(
            (by or "use").upper(),
            [_KINDS[line["kind"]] if line["name"] is None else line["name"] for line in lines],
        ),
        figures("kWh", "energy_j", J_PER_KWH),
        figures("MEASURED", "measured_j", J_PER_KWH),
        figures("ESTIMATED", "estimated_j", J_PER_KWH),
        Column(
            "MEAN W",
            [MISSING if line["power_w"] is None else f"{line['power_w']:,.0f}" for line in lines],
            True,
        ),
        figures("kg CO2e", "carbon_g", 1000),
    ]
    if any(row["cost"] is not None for row in rows):
        found.append(figures(currency or "COST", "cost", 1))
    if total["no_job_j"] and all(row["kind"] != "no_job" for row in rows):
        found.insert(4, figures("NO JOB", "no_job_j", J_PER_KWH))
    return found
