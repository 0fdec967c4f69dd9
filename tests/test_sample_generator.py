import csv
import gzip
import statistics
from collections import Counter
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest

from sample_data import cluster, ear_layout, generate

SAMPLE = Path(generate.__file__).parent
SBATCH_STEP = "4294967291"


def text_of(path):
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).decode()


def rows_of(name, separator=","):
    return list(csv.DictReader(text_of(SAMPLE / "raw" / name).splitlines(), delimiter=separator))


def trapezoid_j(samples, from_s, until_s):
    inside = [(at_s, power_w) for at_s, power_w in samples if from_s <= at_s <= until_s]
    padded = [(from_s, inside[0][1]), *inside, (until_s, inside[-1][1])]
    return sum((a_w + b_w) / 2 * (b_s - a_s) for (a_s, a_w), (b_s, b_w) in pairwise(padded))


@pytest.fixture(scope="module")
def month():
    return generate.simulate()


@pytest.fixture(scope="module")
def node_meters():
    meters = {}
    for row in rows_of("node_samples.csv.gz"):
        at_s = datetime.fromisoformat(row["sampled_at"]).timestamp()
        meters.setdefault(row["node"], []).append((at_s, float(row["power_w"])))
    return meters


@pytest.fixture(scope="module")
def ear_apps():
    return rows_of("ear_cpu_apps.csv", ";") + rows_of("ear_gpu_apps.csv", ";")


def test_the_generator_reproduces_the_committed_files(tmp_path):
    generate.write(tmp_path)
    written = sorted(path.relative_to(tmp_path) for path in tmp_path.rglob("*.*"))
    assert written == sorted(
        path.relative_to(SAMPLE) for path in [*SAMPLE.glob("raw/*"), SAMPLE / "site.toml"]
    )
    assert [name for name in written if text_of(tmp_path / name) != text_of(SAMPLE / name)] == []


@pytest.mark.parametrize("node", cluster.NODES)
def test_no_core_or_gpu_is_given_out_twice(month, node):
    jobs = [job for job in month.jobs if node in job.placement]
    assert jobs
    for job in jobs:
        running = [other for other in jobs if other.start_s <= job.start_s < other.end_s]
        gpus = [gpu for other in running for gpu in other.placement[node]]
        assert sum(other.cores for other in running) <= cluster.NODES[node].cores
        assert len(set(gpus)) == len(gpus) == sum(other.gpus for other in running)


def test_every_run_lies_inside_the_month(month):
    for job in (job for job in month.jobs if job.phases):
        assert cluster.MONTH_START_S <= job.submit_s <= job.start_s < job.end_s < cluster.MONTH_END_S


def test_only_the_requeued_job_repeats_an_id(month):
    (repeated,) = (job_id for job_id, runs in Counter(job.raw_id for job in month.jobs).items() if runs > 1)
    first, second = (job for job in month.jobs if job.raw_id == repeated)
    assert (first.state, second.state) == ("NODE_FAIL", "COMPLETED")
    assert first.end_s < second.start_s


def test_slurm_counts_whole_nodes_as_the_meters_do(node_meters):
    ratios = []
    for row in rows_of("sacct.txt.gz", "|"):
        if row["Partition"] and row["NodeList"] in node_meters and int(row["ElapsedRaw"]) > 4 * 3600:
            start_s = datetime.fromisoformat(row["Start"]).replace(tzinfo=cluster.ZONE).timestamp()
            metered_j = trapezoid_j(node_meters[row["NodeList"]], start_s, start_s + int(row["ElapsedRaw"]))
            ratios.append(metered_j / int(row["ConsumedEnergyRaw"]))
    assert len(ratios) > 100
    assert statistics.quantiles(ratios, n=20) == pytest.approx([1] * 19, rel=0.01)


def test_the_meters_agree_with_ear_on_every_job(node_meters, ear_apps):
    for row in (row for row in ear_apps if row["STEPID"] == SBATCH_STEP):
        span_s = int(row["JOB_START_TIME"]), int(row["JOB_END_TIME"])
        ear_j = float(row["NODEMGR_DC_NODE_POWER_W"]) * float(row["NODEMGR_TIME_SEC"])
        assert trapezoid_j(node_meters[row["NODENAME"]], *span_s) == pytest.approx(ear_j, rel=0.005)


@pytest.mark.parametrize(
    ("job_id", "step_id", "prefix", "power_w", "duration_s"),
    [
        ("1514938", SBATCH_STEP, "NODEMGR_", 2144, 649),
        ("1514938", "0", "", 2183, 646),
        ("1513460", "0", "", 1850, 335),
        ("1513461", "0", "", 2093, 294),
    ],
)
def test_the_white_papers_jobs_have_its_figures(ear_apps, job_id, step_id, prefix, power_w, duration_s):
    (row,) = (row for row in ear_apps if (row["JOBID"], row["STEPID"]) == (job_id, step_id))
    assert float(row[f"{prefix}DC_NODE_POWER_W"]) == pytest.approx(power_w)
    assert float(row[f"{prefix}TIME_SEC"]) == duration_s


def test_job_1514938_has_a_loop_every_ten_seconds():
    loops = [row for row in rows_of("ear_gpu_loops.csv.gz", ";") if row["JOBID"] == "1514938"]
    assert len(loops) == 64
    assert {int(b["TIMESTAMP"]) - int(a["TIMESTAMP"]) for a, b in pairwise(loops)} == {10}
    assert [float(row["DC_NODE_POWER_W"]) for row in loops[:3]] == pytest.approx([1199, 1399, 1916], abs=1)


def test_the_ear_layouts_are_as_wide_as_ear_6_writes_them():
    assert (len(set(ear_layout.APPS)), len(set(ear_layout.LOOPS))) == (153, 133)
