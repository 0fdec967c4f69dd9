"""The columns of EAR 6's CSV files, and those that its dcgmi plug-in puts in front."""

from collections.abc import Iterable, Iterator

Row = dict[str, str | int | float]

DCGM_METRICS = (
    "gr_engine_active sm_active sm_occupancy tensor_active dram_active fp64_active fp32_active fp16_active "
    "pcie_tx_bytes pcie_rx_bytes nvlink_tx_bytes nvlink_rx_bytes"
)
_GPU_METRICS = "POWER_W FREQ_KHZ MEM_FREQ_KHZ UTIL_PERC MEM_UTIL_PERC GFLOPS TEMP MEMTEMP"
_CACHE_METRICS = "MISSES HITS ACCESSES MISSRATE HITRATE"
_JOB = (
    "JOBID STEPID APPID USERID GROUPID ACCOUNTID JOBNAME ENERGY_TAG JOB_START_TIME JOB_END_TIME "
    "JOB_START_DATE JOB_END_DATE JOB_EARL_START_TIME JOB_EARL_END_TIME POLICY POLICY_TH JOB_NPROCS JOB_TYPE "
    "JOB_DEF_FREQ EARL_ENABLED EAR_LEARNING_PHASE NODENAME"
)
_DAEMON = (
    "DC_NODE_POWER_W DRAM_POWER_W PCK_POWER_W MAX_DC_POWER_W MIN_DC_POWER_W TIME_SEC AVG_CPUFREQ_KHZ "
    "DEF_FREQ_KHZ"
)
_PHASES = "COMP_BOUND MPI_BOUND IO_BOUND CPU_BUSY_WAITING CPU_GPU_COMP CPU_BOUND MEM_BOUND MIX_COMP"


def _signature(time: str, gflops: str) -> list[str]:
    scalars = (
        f"AVG_CPUFREQ_KHZ AVG_IMCFREQ_KHZ DEF_FREQ_KHZ {time} CPI TPI MEM_GBS IO_MBS PERC_MPI "
        "DC_NODE_POWER_W DRAM_POWER_W PCK_POWER_W CYCLES INSTRUCTIONS "
        f"STALLS_FETCH_DECODE STALLS_RESOURCES STALLS_MEMORY {gflops} CPU_UTIL"
    )
    return [
        *scalars.split(),
        *(f"{cache}_{metric}" for metric in _CACHE_METRICS.split() for cache in ("L1", "L2", "L3", "LL")),
        *(f"{kind}OPS_{width}" for kind in ("SP", "DP") for width in ("SINGLE", 128, 256, 512)),
        *(f"{metric}{socket}" for socket in range(4) for metric in ("TEMP", "CPU_POWER", "DRAM_POWER")),
        *(f"GPU{gpu}_{metric}" for gpu in range(8) for metric in _GPU_METRICS.split()),
    ]


APPS = [*_JOB.split(), *_signature("TIME_SEC", "CPU_GFLOPS"), *(f"NODEMGR_{n}" for n in _DAEMON.split())]
LOOPS = [
    *("JOBID", "STEPID", "APPID", "NODENAME"),
    *_signature("ITER_TIME_SEC", "GFLOPS"),
    *("LOOPID", "LOOP_NEST_LEVEL", "LOOP_SIZE", "TIMESTAMP", "ELAPSED", "DATE"),
]
_DCGM = ["DCGMI_EVENTS_COUNT", *(f"GPU{gpu}_{metric}" for metric in DCGM_METRICS.split() for gpu in range(8))]
DCGM_APPS, DCGM_LOOPS = [*_DCGM, *_PHASES.split(), *APPS], [*_DCGM, *LOOPS]


def lines(columns: list[str], rows: Iterable[Row]) -> Iterator[str]:
    """EAR writes 0 for what it did not measure, and a space for empty text."""
    yield ";".join(columns)
    for row in rows:
        cells = (row.get(column, 0) for column in columns)
        yield ";".join(f"{cell:.6f}" if isinstance(cell, float) else str(cell) or " " for cell in cells)
