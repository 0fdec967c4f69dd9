from datetime import datetime

import polars as pl
from pytest import approx


def test_gpu_series(read, data, energies):
    jobs = {path.name: read(path).gpu_samples for path in (data / "mit-supercloud/gpu").rglob("*.csv")}
    series = [joules for samples in jobs.values() for joules in energies(samples)]
    assert (len(series), sum(map(len, jobs.values())), sum(series)) == (
        13,
        288_153,
        approx(4_706_157.8, abs=0.5),
    )
    first = jobs["5198496692708-r4327055-n208530.csv"].select("sampled_at", "job_id", "node", "gpu").row(0)
    assert first == (datetime(2021, 6, 6, 8, 9, 9, 38_000), "5198496692708", "r4327055-n208530", 1)


def test_gpu_series_with_all_columns(read):
    (row,) = read(
        "timestamp,gpu_index,utilization_gpu_pct,utilization_memory_pct,memory_free_MiB,memory_used_MiB,"
        "temperature_gpu,temperature_memory,power_draw_W,pcie_link_width_current,clocks_current_sm_MHz,"
        "clocks_current_memory_MHz,clocks_current_video_MHz,power_limit_W\n"
        "1610000000.5,0,6,1,32000,510,38,39,44.5,16,1380,877,1237,250.0\n",
        name="12-r1-n2.csv",
    ).gpu_samples.to_dicts()
    assert row["sampled_at"] == datetime(2021, 1, 7, 11, 13, 20, 500_000)
    names = ("util_pct", "mem_util_pct", "mem_used_mib", "mem_temp_c", "sm_clock_mhz", "power_limit_w")
    assert [row[name] for name in names] == [6, 1, 510, 39, 1380, 250]


def test_cpu_series(read, data):
    tasks = read(data / "mit-supercloud/cpu/10066852034034-timeseries.csv").task_samples
    assert set(tasks.group_by("job_id", "step_id").len().rows()) == {
        ("10066852034034", "batch", 11_172),
        ("10066852034034", "extern", 11_172),
    }
    batch = tasks.filter(step_id="batch")
    assert (batch["cpu_time_s"].sum(), batch["cpu_util_pct"].mean()) == approx((160_195.85, 143.390485))
    assert (batch["rss_bytes"].max(), batch["cpu_freq_mhz"].min() > 0) == (62_724_624 * 1024, True)


def test_scheduler_log(read, data):
    jobs = read(data / "mit-supercloud/slurm-log.csv").job_records
    states = {
        "COMPLETED": 3836,
        "CANCELLED": 1246,
        "FAILED": 665,
        "TIMEOUT": 627,
        "NODE_FAIL": 12,
        "OUT_OF_MEMORY": 14,
    }
    assert dict(jobs["state"].value_counts().rows()) == states
    assert (jobs["job_id"][0], jobs["job_id"].n_unique(), jobs["user_name"].n_unique()) == (
        "16051200000000",
        6377,
        283,
    )
    assert (jobs["node_names"].explode().n_unique(), (jobs["nodes"] > 1).sum()) == (222, 365)
    assert (
        jobs["time_limit_s"].null_count(),
        jobs["consumed_energy_j"].count(),
        (jobs["gpus"] > 0).sum(),
    ) == (2177, 0, 461)
    seconds = jobs.select(
        (pl.col("nodes", "cpus", "gpus") * pl.col("duration_s")).sum(), pl.sum("duration_s")
    )
    assert seconds.row(0) == (259_891_999, 3_460_582_107, 28_838_630, 202_126_094)
    assert (jobs["started_at"] - jobs["submitted_at"]).sum().total_seconds() == 30_651_280


def test_node_data(read):
    got = read(
        "Node,Time,UserPIDCount,FSlatency,LoadAvg,MemoryFreeInactiveKB,LustreRPCTotals\n"
        "r1-n2,1610000000.0,1:2|3:4|,0.5,7.25,371,9\n"
    )
    assert got.node_samples.rows() == [(datetime(2021, 1, 7, 6, 13, 20), "r1-n2", 7.25, 371 << 30)]


def test_files_that_add_nothing(read, data):
    folder = data / "mit-supercloud"
    for content in (
        folder / "tres-mapping.txt",
        folder / "cpu/10066852034034-summary.csv",
        "id_job,model\n1,x\n",
    ):
        got = read(content)
        assert (got.tables, "adds nothing" in got.notes) == ({}, True)
