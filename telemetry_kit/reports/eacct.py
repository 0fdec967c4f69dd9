"""EAR's accounting table: a letter of `-F` for each group of columns."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from telemetry_kit.accounting.periods import J_PER_KWH
from telemetry_kit.errors import UsageError
from telemetry_kit.reports.table import MISSING, Column, Row, amount
from telemetry_kit.schema import PROFILING

Cell = Callable[[Row], object]

SUMMARY, PER_NODE, LOOPS = "jxuapNrtgCseG", "jxuapnrtgCseG", "jxnXpgTCstrmG"
_NAME_WIDTH = 32
_BRIEF_S = 10
_BOUNDS = {"lower": ">", "upper": "<"}
_LEGEND = {
    "~": "~ is partly or wholly estimated; --json gives measured_j and estimated_j.",
    ">": "> is a lower bound: the job has no figure of its own, so this is the sum of its steps.",
    "<": "< is an upper bound: Slurm's counter covers whole nodes, and site.toml gives no size for these.",
}


def _numbers(*names: str, digits: int = 0, per: float = 1, unit: str = "") -> Cell:
    """One figure, or several between slashes."""

    def cell(row: Row) -> str | None:
        values = [row.get(name) for name in names]
        if values.count(None) == len(values):
            return None
        return "/".join("--" if value is None else f"{value / per:.{digits}f}{unit}" for value in values)

    return cell


def _mark(row: Row) -> str:
    return "~" * bool(row.get("estimated_j")) + _BOUNDS.get(row.get("bound") or "", "")


def _marked(cell: Cell) -> Cell:
    return lambda row: f"{_mark(row)}{text}" if (text := cell(row)) else None


def _application(row: Row) -> str | None:
    name: str | None = row["application"]
    if name and len(name) > _NAME_WIDTH and name.startswith("/"):
        name = name.rsplit("/", 1)[-1]
    return f"{name[: _NAME_WIDTH - 1]}+" if name and len(name) > _NAME_WIDTH else name


def _time(row: Row) -> object:
    return _numbers("iteration_s", digits=3)(row) or _numbers("duration_s")(row)


def _ghz(*names: str) -> Cell:
    return _numbers(*names, digits=2, per=1000)


_GPU: dict[str, Cell] = {
    "G-POW (T/U)": _numbers("gpu_power_w", "gpu_used_power_w", digits=2),
    "G-FREQ": _numbers("gpu_clock_mhz", digits=3, per=1000),
    "G-UTIL(G/MEM)": _numbers("gpu_util_pct", "gpu_mem_util_pct", unit="%"),
    "G-GFLOPS": _numbers("gpu_gflops", digits=2),
}
_PROFILING_HEADERS = """GR_ENGINE SM_ACT(%) SM_OCC(%) TENSOR(%) DRAM(%) FP64(%) FP32(%) FP16(%)
    PCIE_TX PCIE_RX NVLINK_TX NVLINK_RX"""
_OPS = [f"{precision}_{width}_ops" for precision in ("sp", "dp") for width in ("scalar", "128", "256", "512")]

LETTERS: dict[str, dict[str, Cell]] = {
    "j": {"JOB-STEP": lambda row: f"{row['job_id'] or '?'}-{row['step_id']}"},
    "x": {"AID": lambda row: row["app_id"]},
    "u": {"USER": lambda row: row["user_name"]},
    "a": {"APPLICATION": _application},
    "n": {"NODE": lambda row: row["node"]},
    "N": {"NODES": lambda row: row.get("nodes")},
    "X": {"START TIME": lambda row: row["started_at"], "END TIME": lambda row: row["ended_at"]},
    "p": {"POWER(W)": _marked(_numbers("power_w"))},
    "P": {"PKG POW(W)": _numbers("package_power_w")},
    "D": {"DRAM POW(W)": _numbers("dram_power_w")},
    "t": {"TIME(s)": _time},
    "e": {
        "ENERGY(KWh)": _marked(
            lambda row: row["energy_j"] is not None and amount(row["energy_j"] / J_PER_KWH)
        )
    },
    "B": {"CARBON FOOTPRINT(g)": _marked(_numbers("carbon_g", digits=2))},
    "r": {"AVG/DEF/MEM(GHz)": _ghz("cpu_freq_mhz", "default_freq_mhz", "imc_freq_mhz")},
    "f": {"AVG(GHz)": _ghz("cpu_freq_mhz")},
    "d": {"DEF(GHz)": _ghz("default_freq_mhz")},
    "i": {"MEM(GHz)": _ghz("imc_freq_mhz")},
    "g": {"GBS": _numbers("mem_gb_per_s")},
    "o": {"IO(MBs)": _numbers("io_mb_per_s", digits=1)},
    "C": {"CPI": _numbers("cpi", digits=2)},
    "T": {"TPI": _numbers("tpi")},
    "s": {"GFLOPS/W": _numbers("gflops_per_w", digits=2)},
    "m": {"MPI(%)": _numbers("mpi_pct", digits=1)},
    "v": {"VPI(%)": _numbers("vpi_pct", digits=2)},
    "y": {"CYCLES": _numbers("cycles")},
    "I": {"INSTRUCT": _numbers("instructions")},
    "L": {f"L{level}_misses": _numbers(f"l{level}_misses") for level in (1, 2, 3)},
    "F": {f"FLOPS {number}": _numbers(name) for number, name in enumerate(_OPS, 1)},
    "G": _GPU,
    "S": _GPU
    | {
        header: _numbers(name, digits=int(name.endswith("_pct")))
        for header, name in zip(_PROFILING_HEADERS.split(), PROFILING, strict=True)
    },
}


def check_letters(letters: str) -> None:
    if unknown := set(letters) - set(LETTERS):
        raise UsageError(f"-F has no column {min(unknown)!r}; its letters are {''.join(LETTERS)}")


def columns(rows: Sequence[Row], letters: str, zone: ZoneInfo, keep_empty: bool) -> list[Column]:
    fields: dict[str, Cell] = {}
    runs = {(row["job_id"], row["run_id"]) for row in rows}
    if not keep_empty and "X" not in letters and len(runs) > len(dict(runs)):
        letters += "X"  # which tells a requeued job's runs apart
    for letter in letters:
        is_stamp = letter == "X" and "sampled_at" in rows[0]
        fields |= {"TIMESTAMP": _stamp(rows, zone)} if is_stamp else LETTERS[letter]
    found = []
    for header, cell in fields.items():
        values = [cell(row) for row in rows]
        if keep_empty or header in ("POWER(W)", "ENERGY(KWh)") or values.count(None) < len(values):
            found.append(Column(header, [_text(value, zone) for value in values]))
    return found


def _stamp(rows: Sequence[Row], zone: ZoneInfo) -> Cell:
    """The time of day, with the date where the rows span several; for an undated row, the time elapsed."""
    stamps = [row["sampled_at"] for row in rows if row["sampled_at"]]
    skip = 11 if stamps and _text(min(stamps), zone)[:10] == _text(max(stamps), zone)[:10] else 0
    return lambda row: (
        _text(row["sampled_at"], zone)[skip:] if row["sampled_at"] else f"+{row['elapsed_s'] or 0:.0f}s"
    )


def _text(value: object, zone: ZoneInfo) -> str:
    if isinstance(value, datetime):
        return f"{value.replace(tzinfo=UTC).astimezone(zone):%Y-%m-%d %H:%M:%S}"
    return MISSING if value is None else str(value)


def legend(rows: Sequence[Row]) -> list[str]:
    marks = "".join(map(_mark, rows))
    notes = [text for mark, text in _LEGEND.items() if mark in marks]
    if any(
        "measured_j" in row and row["gpu_power_w"] and (row["duration_s"] or 0) < _BRIEF_S for row in rows
    ):
        notes.append("A GPU's sensor averages over up to a second, so runs of a few seconds are rough.")
    return notes
