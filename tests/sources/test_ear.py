import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest
from pytest import approx

from telemetry_kit.errors import TkError
from telemetry_kit.sources.ear_layout import APPS_HEADER, COLUMNS, LOOPS_HEADER

EXAMPLES = "ear/ear-job-visualization"


def joules(value):
    return approx(value, abs=0.06)


def step_energies(apps):
    return dict(apps.group_by("step_id").agg(pl.sum("energy_j")).rows())


def table(header, *rows):
    lines = [header, *([str(row.get(name, 0)) for name in header] for row in rows)]
    return "".join(";".join(line) + "\n" for line in lines)


def test_gpu_application(read, data):
    (app,) = read(data / EXAMPLES / "gpu_69478/69478_apps.csv").app_signatures.to_dicts()
    assert (app["job_id"], app["step_id"], app["app_id"], app["node"]) == ("69478", "0", 362346, "spr4271")
    assert (app["energy_j"], app["started_at"]) == (joules(502_795.7), datetime(2025, 1, 15, 15, 26, 58))
    assert (app["group_name"], app["cpu_temp_c"], app["dp_512_ops"]) == (None, 43, 384)
    used, *idle = app["gpu_readings"]
    assert sum(gpu["power_w"] for gpu in app["gpu_readings"]) == approx(787.71, abs=0.005)
    assert (used["util_pct"], used["mem_util_pct"], used["sm_clock_mhz"]) == (80, 63, 1731.068)
    assert (used["dram_active_pct"], used["sm_active_pct"], used["mem_temp_c"]) == (50.212655, None, None)
    assert [(gpu["gpu"], gpu["util_pct"]) for gpu in idle] == [(1, 0), (2, 0), (3, 0)]


def test_gpu_loops(read, data):
    loops = read(data / EXAMPLES / "gpu_69478/69478_loops.csv").loop_signatures
    power = loops["power_w"]
    assert (power.mean(), power.min(), power.max()) == approx((1951.693, 937.264, 2289.924), abs=1e-3)
    gaps_s = loops["sampled_at"].dt.epoch("s").diff().fill_null(14)
    assert (gaps_s.sum(), (power * gaps_s).sum()) == (255, joules(507_828.2))


@pytest.mark.parametrize(
    ("job", "whole", "numbered", "first"),
    [("13269820", 676_005.7, 639_215.5, 213_636.5), ("13274166", 1_312_720.0, 1_236_862.3, 205_615.5)],
)
def test_sbatch_rows(read, data, job, whole, numbered, first):
    apps = read(data / "ear/ear_analytics_core/nas.lu_mz.apps.csv").app_signatures.filter(job_id=job)
    steps = step_energies(apps)
    assert (steps.pop("sb"), sum(steps.values()), steps["0"]) == joules((whole, numbered, first))
    unmeasured = apps.filter(step_id="sb").select(
        "has_counters", "cpi", "mem_gb_per_s", "dram_power_w", "policy_threshold"
    )
    assert set(unmeasured.rows()) == {(False, None, None, None, None)}


def test_dotted_names(read, data):
    apps = read(data / EXAMPLES / "vasp/vasp-1218623-policies-resume.csv").app_signatures
    assert step_energies(apps) == joules(
        {"0": 2_122_529.0, "1": 2_888_976.2, "2": 2_029_817.0, "3": 2_020_757.9}
    )
    assert apps.select("name", "app_id", "mem_gb_per_s", "mpi_pct").row(0) == (
        "vasp-asis",
        0,
        112.093369,
        34.838497,
    )


def test_mislabelled_columns(read, data):
    apps = pl.concat(read(path).app_signatures for path in sorted((data / EXAMPLES / "bqcd").iterdir()))
    steps = step_energies(apps)
    assert (steps["0"], steps["3"]) == joules((153_096.2, 138_542.7))
    assert apps.select("mem_gb_per_s", "io_mb_per_s", "mpi_pct").row(0) == (14.3868, 0.174913, 50.280649)
    assert apps["io_mb_per_s"].max() < 1


def test_loops_stamped_with_elapsed_seconds(read, data):
    nodes = [read(path).loop_signatures for path in sorted((data / EXAMPLES / "bt_loops").iterdir())]
    assert [loops["power_w"].mean() for loops in nodes] == approx(
        [341.656, 333.609, 359.961, 366.332], abs=1e-3
    )
    assert nodes[0].select("sampled_at", "elapsed_s", "iteration_s").row(0) == (None, 31, 1.000668)


def test_aggregated_table(read, data):
    got = read(data / EXAMPLES / "eacct_summary/resume_multiple_apps.csv", node="ignored")
    apps = got.app_signatures
    totals = dict(apps.group_by("job_id").agg(pl.sum("energy_j")).rows())
    assert totals == approx({"173373": 2_276_793.519, "173277": 4_646_471.118}, abs=1e-3)
    assert apps.select("step_id", "nodes", "power_w", "policy").row(0) == (
        "14",
        4,
        4 * 264.022478,
        "min_time",
    )
    assert "node" not in apps


@pytest.mark.parametrize("suffix", ["", ".csv"])
def test_coefficients_add_nothing(read, data, suffix):
    got = read(data / f"ear/ear_analytics_core/coeffs.basic_perc.amd_genoa{suffix}")
    assert (got.tables, "coefficients" in got.notes) == ({}, True)


def test_aggregated_table_of_version_5(read):
    apps = read(
        "JOB-STEP-AID;USER;APPLICATION;POLICY;NODES;AVG/DEF/IMC(GHz);TIME(s);POWER(W);GBS;CPI;ENERGY(J)\n"
        "7-sb-0;ann;solver;NP;2;2.5/3.00/---;100;400;---;---;80000\n"
        "7-2-5;ann;solver;MO;2;2.5/3.00/2.25;50;410;100;1.04;41000\n"
    ).app_signatures
    assert apps.select("step_id", "app_id", "power_w", "mem_gb_per_s", "imc_freq_mhz", "policy").rows() == [
        ("sb", 0, 800, None, None, None),
        ("2", 5, 820, 200, 2250, "monitoring"),
    ]


def test_version_6_applications(read):
    job = {"JOBID": "900_1", "NODENAME": "n1", "NODEMGR_DC_NODE_POWER_W": 300, "NODEMGR_TIME_SEC": 100}
    signature = {"DC_NODE_POWER_W": 320, "TIME_SEC": 90, "CPI": 0.5, "GPU2_POWER_W": 60, "GPU2_sm_active": 7}
    rows = [
        job | {"STEPID": 4294967291, "NODEMGR_PCK_POWER_W": 200, "NODEMGR_AVG_CPUFREQ_KHZ": 2_400_000},
        job | signature,
        job | {"STEPID": -6},
        job | {"DC_NODE_POWER_W": 2e6},
    ]
    got = read(table((*APPS_HEADER, "GPU2_sm_active"), *rows))
    apps = got.app_signatures
    assert apps.select(
        "step_id", "energy_j", "daemon_power_w", "package_power_w", "cpu_freq_mhz", "has_counters"
    ).rows() == [
        ("sb", 30_000, 300, 200, 2400, False),
        ("0", 28_800, 300, None, None, True),
        ("interactive", 30_000, 300, None, None, False),
    ]
    assert [(gpu["gpu"], gpu["sm_active_pct"]) for gpu in apps["gpu_readings"][1]] == [(2, 7)]
    assert (apps["started_at"].count(), [line for line, _ in got.rejected]) == (0, [5])


def test_version_6_loops_with_or_without_a_header(read):
    row = {"JOBID": 7, "NODENAME": "n1", "DC_NODE_POWER_W": 300, "TIMESTAMP": 1743501600}
    expected = [(datetime(2025, 4, 1, 10), 300)]
    loops = read(table(LOOPS_HEADER, row)).loop_signatures
    assert (loops.select("sampled_at", "power_w").rows(), loops["elapsed_s"][0]) == (expected, None)
    bare = table(LOOPS_HEADER[:-2], row).split("\n", 1)[1]
    assert read(bare).loop_signatures.select("sampled_at", "power_w").rows() == expected


def test_oldest_loops_have_no_job_or_time(read):
    content = "NODENAME;AVG.FREQ;TIME;DC-NODE-POWER;FIRST_EVENT\nn1;2400000;1.0;300;1\nn1;2400000;1.0;310;1\n"
    with pytest.raises(TkError, match="--job"):
        read(content)
    assert read(content, job="5").loop_signatures.select("job_id", "elapsed_s").rows() == [
        ("5", 10),
        ("5", 20),
    ]


def test_layout_is_complete_and_light():
    assert (len(set(APPS_HEADER)), len(set(LOOPS_HEADER))) == (153, 133)
    assert COLUMNS["GPU3_FREQ_KHZ"] == ("sm_clock_mhz", 1000, 3)
    check = "import sys, telemetry_kit.sources.ear_layout; sys.exit('polars' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
