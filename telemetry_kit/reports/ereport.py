"""The energy report as a table, with its total."""

from telemetry_kit.accounting.periods import CALENDAR, J_PER_KWH
from telemetry_kit.reports.table import MISSING, Column, Data, amount

_KINDS = {"no_job": "(no job)", "unknown": "(unknown)", "undated": "(undated)"}


def columns(data: Data, by: str | None, currency: str | None) -> list[Column]:
    names = [_KINDS.get(kind, name) for name, kind in zip(data["name"], data["kind"], strict=True)]
    order = sorted(range(len(names)), key=names.__getitem__) if by in CALENDAR else range(len(names))
    has_total = len(names) > 1

    def figures(header: str, name: str, per: float, adds_up: bool = True) -> Column:
        values = [data[name][row] for row in order]
        values += [sum(values) if adds_up and None not in values else None] * has_total
        show = "{:,.0f}".format if name == "power_w" else amount
        return Column(header, [MISSING if value is None else show(value / per) for value in values], True)

    found = [
        Column((by or "use").upper(), [names[row] for row in order] + ["TOTAL"] * has_total),
        figures("kWh", "energy_j", J_PER_KWH),
        figures("MEASURED", "measured_j", J_PER_KWH),
        figures("ESTIMATED", "estimated_j", J_PER_KWH),
    ]
    if any(data["no_job_j"]) and "no_job" not in data["kind"]:
        found.append(figures("NO JOB", "no_job_j", J_PER_KWH))
    found += [figures("MEAN W", "power_w", 1, by not in CALENDAR), figures("kg CO2e", "carbon_g", 1000)]
    if any(cost is not None for cost in data["cost"]):
        found.append(figures(currency or "COST", "cost", 1))
    return found
