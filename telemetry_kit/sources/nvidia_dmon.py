"""`nvidia-smi dmon`: columns under two comment lines, their names and their units."""

import re
from collections.abc import Iterator

from telemetry_kit.sources.base import Batch
from telemetry_kit.sources.headers import MAX_TITLE_LINES, SPACES, Header
from telemetry_kit.sources.nvidia_smi import read_log
from telemetry_kit.sources.source import Source
from telemetry_kit.sources.times import Clock

_COLUMNS = {
    "sampled_at": ("", "time"),
    "gpu": ("", "gpu"),
    "power_w": ("W", "pwr"),
    "temp_c": ("C", "gtemp temp"),
    "mem_temp_c": ("C", "mtemp"),
    "util_pct": ("%", "sm"),
    "mem_util_pct": ("%", "mem"),
    "sm_clock_mhz": ("MHz", "pclk"),
    "mem_clock_mhz": ("MHz", "mclk"),
    "mem_used_mib": ("MiB", "fb"),
    # --gpm-metrics
    "gr_engine_active_pct": ("%", "gract"),
    "sm_active_pct": ("%", "smutil"),
    "sm_occupancy_pct": ("%", "smocc"),
    "tensor_active_pct": ("%", "mmaact"),
    "dram_active_pct": ("%", "dram"),
    **{f"fp{bits}_active_pct": ("%", f"fp{bits}") for bits in (64, 32, 16)},
}


def recognise(source: Source) -> Iterator[Batch] | None:
    header = source.header(lambda given: given.line == 0 and _is_dmon(given))
    for number, line in enumerate(source.head_lines[:MAX_TITLE_LINES], 1):
        if not header and re.match(r"\s*#", line):
            separator = "," if "," in line else SPACES  # --format csv
            found = Header(
                re.findall(r"[^\s,#]+", line), separator, number, source.head_lines, has_comments=True
            )
            header = found if _is_dmon(found) else None
    return None if header is None else read_log(source, header, Clock(source), _COLUMNS)


def _is_dmon(header: Header) -> bool:
    return header.has("gpu") and not header.has("pid") and any(map(header.has, ("pwr", "sm", "pclk", "fb")))
