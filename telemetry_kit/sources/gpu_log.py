"""What every GPU log goes through: each row gets a host, a GPU and a time, whatever the log leaves out."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain
from zoneinfo import ZoneInfo

import polars as pl

from telemetry_kit import schema
from telemetry_kit.sources import rounds
from telemetry_kit.sources.base import Batch
from telemetry_kit.sources.fields import MAX_GPU_W, screen
from telemetry_kit.sources.source import Source, flag
from telemetry_kit.sources.times import TIME, Clock
from telemetry_kit.sources.values import numbered

DEFAULT_INTERVAL_S = 1
_DIGEST_ROWS = 64
_DIGEST_COLUMNS = ("sampled_at", "time_of_day_s", "power_w", "util_pct", "mem_used_mib", "temp_c")
_UNDATED_FROM, _UNDATED_DAYS = datetime(1800, 1, 1), 150 * 365


def samples(source: Source, clock: Clock, frames: Iterable[pl.DataFrame]) -> Iterator[Batch]:
    """Finish frames with the columns of `gpu_samples`, in the order of the log."""
    frames = (screen(frame, {"power_w": MAX_GPU_W}) for frame in frames if frame.height)
    if (first := next(frames, None)) is None:
        return
    known = {name for name in first.columns if first[name].null_count() < first.height}
    if not known & {"power_w", "energy_counter_j"}:
        source.note("The log has no power readings, so its energy is unknown; add power.draw to the query.")
    frames = chain([first], frames)
    if "sampled_at" in first:
        frames = (clock.in_order(frame, "sampled_at", ("node", "gpu", "gpu_uuid")) for frame in frames)
    if "gpu" not in known:
        frames = _by_identity(frames) if "gpu_uuid" in known else _by_turn(source, frames)
    if "sampled_at" not in first:
        frames = _timed(source, frames, _digest(first))

    host = None
    if "node" not in known and not source.options.node:
        uuid = first["gpu_uuid"].drop_nulls()[0] if "gpu_uuid" in known else ""
        # A PCI address is the same on every host of a kind, and so tells none apart.
        host = schema.UNNAMED_HOST + (_hex(uuid) if uuid and ":" not in uuid else _digest(first))
        source.note(f"The log does not name its host, so it is stored as {host}; give --node to name it.")
    for frame in frames:
        frame = flag(frame, ~pl.col("gpu").is_between(0, 2**16).fill_null(False), "its GPU is not known")
        if host:
            frame = frame.with_columns(node=pl.lit(host))
        elif not source.options.node:
            frame = flag(frame, pl.col("node").is_null(), "node is missing")
        yield Batch("gpu_samples", source.sift(frame))


def _hex(content: str) -> str:
    return hashlib.blake2b(content.encode(), digest_size=4).hexdigest()


def _digest(first: pl.DataFrame) -> str:
    """Tells logs apart, yet stays the same when one grows or is saved in another way."""
    readings = (pl.col(name).to_physical().cast(pl.Float64) for name in _DIGEST_COLUMNS if name in first)
    return _hex(repr(first.head(_DIGEST_ROWS).select(readings).rows()))


def _by_identity(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Number each host's GPUs in the order in which they first appear."""
    indexes: defaultdict[str | None, dict[str, int]] = defaultdict(dict)
    for frame in frames:
        keys = [name for name in ("node", "gpu_uuid") if name in frame]
        devices = frame.select(keys).drop_nulls("gpu_uuid").unique(maintain_order=True)
        numbers = []
        for device in devices.iter_rows(named=True):
            of_host = indexes[device.get("node")]
            numbers.append(of_host.setdefault(device["gpu_uuid"], len(of_host)))
        devices = devices.with_columns(gpu=pl.Series(numbers, dtype=pl.Int32))
        yield frame.drop("gpu", strict=False).join(
            devices, keys, "left", nulls_equal=True, maintain_order="left"
        )


def _by_turn(source: Source, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    hosts: dict[object, rounds.Rounds] = {}
    for frame in frames:
        frame = frame.drop("gpu", strict=False)
        for host, rows in frame.group_by("node", maintain_order=True) if "node" in frame else [(None, frame)]:
            if host not in hosts:
                gpus = source.options.gpus or rounds.count_gpus(rows)
                if gpus > 1 and not source.options.gpus:
                    source.note(
                        f"No column names the GPU; the times show {gpus} in turn. --gpus overrides that."
                    )
                hosts[host] = rounds.Rounds(rows, gpus, is_inferred=not source.options.gpus)
            yield hosts[host].assign(rows)
    yield from (turns.assign(None) for turns in hosts.values())


def _timed(source: Source, frames: Iterable[pl.DataFrame], digest: str) -> Iterator[pl.DataFrame]:
    """Give times to a log that has none, or only the time of day."""
    options = source.options
    start = options.start or _UNDATED_FROM + timedelta(days=int(digest, 16) % _UNDATED_DAYS)
    start = start.astimezone(ZoneInfo("UTC")).replace(tzinfo=None) if start.tzinfo else start
    if not options.start:
        source.note("The log has no dates, so its energy is undated; give --start to place it in time.")
    counted: Counter[str] = Counter()
    last_clock_s, elapsed_s = None, 0.0
    for frame in (frame for frame in frames if frame.height):
        if "time_of_day_s" in frame:
            clock_s = frame["time_of_day_s"].forward_fill()
            steps = clock_s - clock_s.shift(1, fill_value=last_clock_s)
            since_s = ((steps.fill_null(0) + 60) % 86_400 - 60).cum_sum() + elapsed_s  # past midnight too
            last_clock_s, elapsed_s = clock_s[-1], since_s[-1]
        else:
            if not options.interval_s:
                source.note(f"Rows are taken as {DEFAULT_INTERVAL_S} s apart; --interval changes that.")
            series = frame.select(pl.concat_str(pl.col("^(node|gpu)$"), separator=" ")).to_series()
            since_s = numbered(series, counted) * float(options.interval_s or DEFAULT_INTERVAL_S)
        since = (since_s * 1000).round().cast(pl.Int64).cast(pl.Duration("ms"))
        yield frame.with_columns(sampled_at=pl.lit(start, TIME) + since)
