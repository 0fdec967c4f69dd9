"""`nvidia-smi --query-gpu=... --format=csv`, with or without units and a header."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from telemetry_kit import schema
from telemetry_kit.errors import TkError
from telemetry_kit.sources import gpu_log, tables
from telemetry_kit.sources.base import Batch
from telemetry_kit.sources.fields import Field, Need, mark_of, parse
from telemetry_kit.sources.headers import Header, key_of, separator_of, split, without_unit
from telemetry_kit.sources.source import Source
from telemetry_kit.sources.times import Clock
from telemetry_kit.sources.values import (
    CELL,
    MISSING,
    UNITS,
    Number,
    Parser,
    by_distinct,
    duration,
    evaluate,
    identifier,
    label,
)

# stored column: (the unit of a bare number, NVML's names for it and those that logging scripts use, best first)
COLUMNS = {
    "sampled_at": ("", "timestamp datetime time ts epoch unix_time timestamp_utc time_utc"),
    "node": ("", "hostname host node node_name"),
    "job_id": ("", "job_id slurm_job_id"),
    "gpu": ("", "gpu gpu_index gpu_id gpu_idx index idx"),
    "gpu_uuid": ("", "uuid gpu_uuid serial gpu_serial pci.bus_id gpu_bus_id"),
    "gpu_model": ("", "name gpu_name"),
    "power_w": (
        "W",
        "power.draw power.draw.average power.draw.instant power_draw_watts gpu_power power power_watts",
    ),
    "energy_counter_j": ("mJ", "total_energy_consumption energy.consumption total_energy energy_counter"),
    "power_limit_w": ("W", "enforced.power.limit power.limit"),
    "util_pct": ("%", "utilization.gpu gpu_utilization gpu_util util_gpu utilization util"),
    "mem_util_pct": ("%", "utilization.memory memory_utilization mem_util util_mem"),
    "sm_clock_mhz": ("MHz", "clocks.current.sm clocks.sm sm_clock clocks.current.graphics clocks.gr"),
    "mem_clock_mhz": ("MHz", "clocks.current.memory clocks.mem mem_clock"),
    "temp_c": ("C", "temperature.gpu gpu_temp temperature temp"),
    "mem_temp_c": ("C", "temperature.memory"),
    "mem_used_mib": ("MiB", "memory.used mem_used"),
    "mem_total_mib": ("MiB", "memory.total mem_total"),
    "pstate": ("", "pstate"),
    "throttle_reasons": ("", "clocks_event_reasons.active clocks_throttle_reasons.active"),
}
_STORED_UNITS = {"mJ": "J"}
_NEEDS = {
    "sampled_at": Need.REQUIRED,
    "time_of_day_s": Need.REQUIRED,
    "power_w": Need.READABLE,
    "energy_counter_j": Need.READABLE,
}
_TELLING = re.compile(
    r"powerdraw|utilization(gpu|memory)|memory(used|total|free)|temperaturegpu|clocks|gpu(power|util)"
)

# What gives a column away in a log without a header.
_PRINTED = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}|\d+\.\d\d W|\d+ (?:MiB|MHz|%)")
_LOOKS = {
    "timestamp": r"\d{4}[/-]\d\d[/-]\d\d[ T]\d\d:\d\d:\d\d\S*",
    "power.draw": r"[\d.,]+ W",
    "uuid": r"GPU-[\da-f-]+",
    "pci.bus_id": r"[\dA-F]+:[\dA-F]{2}:[\dA-F]{2}\.\d",
    "name": r"(?:NVIDIA|Tesla|GeForce|Quadro|TITAN) .*",
    "pstate": r"P\d\d?",
}


def recognise(source: Source) -> Iterator[Batch] | None:
    header = source.header(_is_query) or _guessed(source)
    return None if header is None else read_log(source, header, Clock(source))


def _is_query(header: Header) -> bool:
    if any(len(name.split()) > 4 or "=" in name for name in header.names):  # prose, or a command line
        return False
    if len(header.names) == 1 and not re.match(r"\s*[a-z]+\.[a-z]", header.names[0], re.I):
        return False
    has_device = any(map(header.has, ("gpu", "gpuindex", "gpuid", "index", "uuid")))
    return any(map(_TELLING.match, header.keys)) or (
        has_device and any(k.startswith("power") for k in header.keys)
    )


def _guessed(source: Source) -> Header | None:
    first = source.head.lstrip().partition("\n")[0]
    separator = separator_of(first)
    cells = split(first, separator)
    if not any(_PRINTED.fullmatch(cell.strip()) for cell in cells):
        return None
    width = len(cells)
    header = Header(
        [f"column_{position}" for position in range(1, width + 1)], separator, 0, source.head_lines
    )
    columns = [[cell for cell in header.sample(key) if not re.match(MISSING, cell)] for key in header.keys]
    names = list(header.names)
    for name, look in _LOOKS.items():
        found = [
            p
            for p, cells in enumerate(columns)
            if sum(bool(re.fullmatch(look, c)) for c in cells) * 2 > len(cells)
        ]
        if name == "power.draw" and len(found) > 1:  # limits do not vary
            found = [position for position in found if len(set(columns[position])) > 1]
        if name == "power.draw" and not found:
            raise TkError("this nvidia-smi log has no header, and no column is plainly power; give --columns")
        if found:
            names[found[0]] = name
    for position, cells in enumerate(columns):
        gpus = len(set(cells))
        if 1 < gpus <= len(cells) / 2 and cells == [str(row % gpus) for row in range(len(cells))]:
            names[position] = "index"
    source.note(
        f"The log has no header, so column {names.index('power.draw') + 1} is taken as power.draw; "
        "give --columns to name them all."
    )
    return replace(header, names=names)


def read_log(
    source: Source,
    header: Header,
    clock: Clock,
    columns: Mapping[str, tuple[str, str]] = COLUMNS,
    constants: Mapping[str, str] | None = None,
) -> Iterator[Batch]:
    """Read a delimited log of GPU readings. Columns that have no place of their own go to `other`."""
    fields = _fields(header, clock, columns)
    used = {field.key for field in fields}
    has_day = header.has("date", "time") and not any(
        f.name == "sampled_at" and f.key != "time" for f in fields
    )
    if has_day:
        fields = [f for f in fields if f.key != "time"] + [Field("sampled_at", "time", clock, Need.REQUIRED)]
        used.add("date")
    others = {
        key: without_unit(name).lower()
        for key, name in zip(header.keys, header.names, strict=True)
        if key not in used and "#" not in key and not key.startswith("column")
    }

    def frames() -> Iterator[pl.DataFrame]:
        for cells in tables.delimited(source, header, {*used, *others}):
            if has_day:
                cells = cells.with_columns(
                    time=pl.col("date").str.strip_chars() + " " + pl.col("time").str.strip_chars()
                )
            frame = parse(source, cells, fields)
            if others:
                frame = frame.with_columns(other=_map(cells, others))
            yield frame.with_columns(**{name: pl.lit(value) for name, value in (constants or {}).items()})

    return gpu_log.samples(source, clock, frames())


def _fields(header: Header, clock: Clock, columns: Mapping[str, tuple[str, str]]) -> list[Field]:
    mark, fields = mark_of(header), []
    for name, (unit, spellings) in columns.items():
        # A script's own header may end in the unit: power_draw_w, utilization_gpu_pct.
        endings = {"": unit, "pct": unit, "percent": unit} if unit == "%" else {"": unit}
        endings |= {
            key_of(u): u for u in reversed(UNITS) if unit and UNITS[u][0] == UNITS[unit][0] and u != "%"
        }
        keys = {key_of(s) + ending: u for s in spellings.split() for ending, u in endings.items()}
        found = [key for key in keys if header.has(key)]
        if name == "gpu":
            found = [
                key
                for key in found
                if not any(re.search("[A-Za-z]{4}", cell) for cell in header.sample(key)[:1])
            ]
        if not found:
            continue
        key = next(
            (k for k in found if not all(re.match(MISSING, cell) for cell in header.sample(k))), found[0]
        )
        if name == "sampled_at" and all(
            re.fullmatch(r"[\d:.]{,12}", c) and ":" in c for c in header.sample(key)[:1]
        ):
            name = "time_of_day_s"
        parser: Parser = _PARSERS.get(
            name,
            label if schema.FACTS["gpu_samples"].columns.get(name, "?")[0] == schema.TEXT else Number(mark),
        )
        if name == "sampled_at":
            parser = clock
        elif unit:
            stated = header.unit(key)
            given = stated if UNITS.get(stated, "?")[0] == UNITS[unit][0] else keys[key]
            parser = Number(mark, given, UNITS[given][1] / UNITS[_STORED_UNITS.get(unit, unit)][1])
        fields.append(Field(name, key, parser, _NEEDS.get(name, Need.OPTIONAL)))
    return fields


def _integer(pattern: str, base: int) -> Parser:
    number = CELL.str.extract(pattern).str.to_integer(base=base, strict=False)
    return lambda cells: by_distinct(cells, lambda distinct: evaluate(distinct, number))


_PARSERS: dict[str, Parser] = {
    "job_id": identifier,
    "time_of_day_s": duration,
    "gpu": _integer(r"(?i)^\s*(?:gpu\s*)?(\d+)(?:[.,]0+)?\s*$", 10),
    "pstate": _integer(r"(?i)^\s*P?(\d+)\s*$", 10),
    "throttle_reasons": _integer(r"(?i)^\s*0x([\da-f]+)\s*$", 16),
}


def _map(cells: pl.DataFrame, names: Mapping[str, str]) -> pl.Series:
    """The given columns as a map from name to text, without those that have no value."""
    rows = cells.select(list(names))
    # Most of these counters seldom change, so each distinct row is built once.
    distinct = rows.unique().with_row_index("#row")
    entries = (pl.struct(key=pl.lit(name), value=label(distinct[key])) for key, name in names.items())
    known = pl.concat_list(entries).list.filter(pl.element().struct["value"].is_not_null())
    maps = distinct.select(known.cast(pl.Map(pl.String, pl.String))).to_series()
    return maps.gather(
        rows.join(distinct, list(names), "left", nulls_equal=True, maintain_order="left")["#row"]
    )
