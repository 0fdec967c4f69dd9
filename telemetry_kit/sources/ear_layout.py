"""EAR's CSV layouts as data: the 6.x headers in order, and what each column of any version holds.

This module imports nothing heavy, since `tk eacct --csv` writes its files from it.
"""

from typing import NamedTuple

GPU_SLOTS, SOCKETS = 8, 4
SBATCH_STEP, INTERACTIVE_STEP = 4294967291, 4294967290
STEP_NAMES = {
    **dict.fromkeys((str(SBATCH_STEP), "-5", "4294967294", "-2", "sbatch", "batch"), "sb"),
    **dict.fromkeys((str(INTERACTIVE_STEP), "-6", "inte"), "interactive"),
}
POLICY_NAMES = {"mo": "monitoring", "me": "min_energy", "mt": "min_time", "np": None}


class Column(NamedTuple):
    name: str  # in `schema.FACTS`, or for a GPU's column in `schema.GPU_READING`
    scale: float = 1  # EAR's figure is the stored one times this
    gpu: int | None = None  # the slot, for a column of `gpu_readings`


_KHZ = 1000
_WIDTHS = {"SINGLE": "scalar", "128": "128", "256": "256", "512": "512"}
_GPU = {
    "POWER_W": Column("power_w"),
    "FREQ_KHZ": Column("sm_clock_mhz", _KHZ),
    "MEM_FREQ_KHZ": Column("mem_clock_mhz", _KHZ),
    "UTIL_PERC": Column("util_pct"),
    "MEM_UTIL_PERC": Column("mem_util_pct"),
    "GFLOPS": Column("gflops"),
    "TEMP": Column("temp_c"),
    "MEMTEMP": Column("mem_temp_c"),
}
_OLD_GPU = {
    "POWER": "POWER_W",
    "FREQ": "FREQ_KHZ",
    "MEM_FREQ": "MEM_FREQ_KHZ",
    "UTIL": "UTIL_PERC",
    "MEM_UTIL": "MEM_UTIL_PERC",
}
_ACTIVITIES = ("gr_engine", "sm", "tensor", "dram", "fp64", "fp32", "fp16")
DCGM = {
    **{f"{unit}_active": Column(f"{unit}_active_pct") for unit in _ACTIVITIES},
    "sm_occupancy": Column("sm_occupancy_pct"),
    **{
        f"{link}_{way}_bytes": Column(f"{link}_{way}_bytes_per_s")
        for link in ("pcie", "nvlink")
        for way in ("tx", "rx")
    },
}

# Each stored column's name in 6.x, then its names in other versions. Of several in a file, the first wins.
_NAMES = {
    Column("job_id"): "JOBID JID",
    Column("step_id"): "STEPID",
    Column("app_id"): "APPID AID",
    Column("node"): "NODENAME NODE_ID NODE",
    Column("user_name"): "USERID USER USER_NAME",
    Column("group_name"): "GROUPID",
    Column("account"): "ACCOUNTID USER_ACC",
    Column("name"): "JOBNAME APPLICATION APP_NAME",
    Column("energy_tag"): "ENERGY_TAG",
    Column("started_at"): "JOB_START_TIME START_TIME JOB_START_DATE START_DATE",
    Column("ended_at"): "JOB_END_TIME END_TIME JOB_END_DATE END_DATE",
    Column("policy"): "POLICY",
    Column("policy_threshold"): "POLICY_TH",
    Column("cpu_freq_mhz", _KHZ): "AVG_CPUFREQ_KHZ AVG.CPUFREQ AVG.FREQ",
    Column("imc_freq_mhz", _KHZ): "AVG_IMCFREQ_KHZ AVG.IMCFREQ",
    Column("default_freq_mhz", _KHZ): "DEF_FREQ_KHZ DEF.FREQ",
    Column("duration_s"): "TIME_SEC TIME",
    Column("iteration_s"): "ITER_TIME_SEC",
    Column("cpi"): "CPI",
    Column("tpi"): "TPI",
    Column("mem_gb_per_s"): "MEM_GBS GBS",
    Column("io_mb_per_s"): "IO_MBS IO",
    Column("mpi_pct"): "PERC_MPI P.MPI MPI",
    Column("power_w"): "DC_NODE_POWER_W DC-NODE-POWER POWER",
    Column("dram_power_w"): "DRAM_POWER_W DRAM-POWER",
    Column("package_power_w"): "PCK_POWER_W PCK-POWER",
    Column("cycles"): "CYCLES",
    Column("instructions"): "INSTRUCTIONS",
    Column("cpu_gflops"): "CPU_GFLOPS GFLOPS",
    Column("cpu_util_pct"): "CPU_UTIL",
    **{Column(f"l{level}_misses"): f"L{level}_MISSES" for level in (1, 2, 3)},
    **{
        Column(f"{precision.lower()}_{width}_ops"): f"{precision}OPS_{name} {precision}_{name}"
        for precision in ("SP", "DP")
        for name, width in _WIDTHS.items()
    },
    Column("cpu_temp_c"): "TEMP0",  # read as the hottest of all sockets
    Column("daemon_power_w"): "NODEMGR_DC_NODE_POWER_W",
    Column("daemon_duration_s"): "NODEMGR_TIME_SEC",
    Column("daemon_freq_mhz", _KHZ): "NODEMGR_AVG_CPUFREQ_KHZ",
    Column("sampled_at"): "TIMESTAMP DATE",
    Column("elapsed_s"): "ELAPSED",
}

COLUMNS = {
    **{name: column for column, names in _NAMES.items() for name in names.split()},
    **{
        f"GPU{slot}_{name}": column._replace(gpu=slot)
        for slot in range(GPU_SLOTS + 1)  # the dotted layouts count from 1
        for name, column in (_GPU | DCGM | {old: _GPU[new] for old, new in _OLD_GPU.items()}).items()
    },
}

# The daemon's columns that stand in for the library's in a row without a signature.
DAEMON_FALLBACKS = {
    "NODEMGR_DRAM_POWER_W": "DRAM_POWER_W",
    "NODEMGR_PCK_POWER_W": "PCK_POWER_W",
    "NODEMGR_DEF_FREQ_KHZ": "DEF_FREQ_KHZ",
}

_STALLS = "STALLS_FETCH_DECODE STALLS_RESOURCES STALLS_MEMORY"
_CACHE = [
    f"{level}_{count}"
    for count in ("MISSES", "HITS", "ACCESSES", "MISSRATE", "HITRATE")
    for level in ("L1", "L2", "L3", "LL")
]
_SOCKETS = [f"{name}{socket}" for socket in range(SOCKETS) for name in ("TEMP", "CPU_POWER", "DRAM_POWER")]


def _header(before: str, time: str, gflops: str, after: str) -> tuple[str, ...]:
    signature = (
        f"AVG_CPUFREQ_KHZ AVG_IMCFREQ_KHZ DEF_FREQ_KHZ {time} CPI TPI MEM_GBS IO_MBS PERC_MPI "
        f"DC_NODE_POWER_W DRAM_POWER_W PCK_POWER_W CYCLES INSTRUCTIONS {_STALLS} {gflops} CPU_UTIL"
    )
    operations = [f"{precision}OPS_{width}" for precision in ("SP", "DP") for width in _WIDTHS]
    gpus = [f"GPU{slot}_{name}" for slot in range(GPU_SLOTS) for name in _GPU]
    return (*before.split(), *signature.split(), *_CACHE, *operations, *_SOCKETS, *gpus, *after.split())


# A name that is not in COLUMNS is not stored.
APPS_HEADER = _header(
    "JOBID STEPID APPID USERID GROUPID ACCOUNTID JOBNAME ENERGY_TAG JOB_START_TIME JOB_END_TIME "
    "JOB_START_DATE JOB_END_DATE JOB_EARL_START_TIME JOB_EARL_END_TIME POLICY POLICY_TH JOB_NPROCS "
    "JOB_TYPE JOB_DEF_FREQ EARL_ENABLED EAR_LEARNING_PHASE NODENAME",
    "TIME_SEC",
    "CPU_GFLOPS",
    "NODEMGR_DC_NODE_POWER_W NODEMGR_DRAM_POWER_W NODEMGR_PCK_POWER_W NODEMGR_MAX_DC_POWER_W "
    "NODEMGR_MIN_DC_POWER_W NODEMGR_TIME_SEC NODEMGR_AVG_CPUFREQ_KHZ NODEMGR_DEF_FREQ_KHZ",
)
LOOPS_HEADER = _header(
    "JOBID STEPID APPID NODENAME",
    "ITER_TIME_SEC",
    "GFLOPS",
    "LOOPID LOOP_NEST_LEVEL LOOP_SIZE TIMESTAMP ELAPSED DATE",
)

# What 6.0 added to a signature. EAR 5.2.6 can write these in a header, but not in the rows under it.
ADDED_IN_6 = frozenset((*_STALLS.split(), *_CACHE[3:], *(name for name in _SOCKETS if "POWER" in name)))
