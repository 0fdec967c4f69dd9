import json
import os
import pty
import signal
import subprocess
import sys
import time
from datetime import timedelta

import duckdb
import pytest
from lab import Lab, job, steady, tk

from telemetry_kit import TkError
from telemetry_kit.accounting.glossary import example
from telemetry_kit.store.snapshot import view_names

CONTRACT = {
    "jobs": "run_id cluster job_id user_name group_name account name state "
    "submitted_at started_at ended_at nodes cpus gpus",
    "job_energy": "run_id job_id energy_j gpu_energy_j measured_j estimated_j coverage",
    "energy_ledger": "node run_id job_id component method started_at ended_at energy_j is_measured",
    "node_samples": "sampled_at node power_w cpu_freq_mhz cpu_temp_c",
    "gpu_samples": "sampled_at node gpu gpu_model power_w util_pct mem_util_pct sm_clock_mhz dram_active_pct",
}


@pytest.mark.parametrize("view", sorted(view_names()))
def test_every_view_is_described_and_works_when_empty(lab, view):
    described = lab.store.describe(view)
    assert all(described["meaning"])
    assert lab.store.sql(f"FROM {view}").columns == described["column"].to_list()
    assert set(CONTRACT.get(view, "").split()) <= set(described["column"])


def test_every_example_finds_something_in_the_sample(sample):
    names = [row["example"] for row in json.loads(tk("sql", "--examples", "--sample", "--json").stdout)]
    assert len(names) >= 12
    assert [name for name in names if sample.sql(example(name)).is_empty()] == []


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM jobs",
        "DROP VIEW jobs",
        "CREATE TABLE t AS SELECT 1",
        "COPY (SELECT 1) TO '{target}'",
        "SELECT 1; /* */ COPY (SELECT 1) TO '{target}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{target}'",
        "WITH w AS (COPY (SELECT 1) TO '{target}') FROM w",
        "CREATE TEMP TABLE t AS WITH w AS (COPY (SELECT 1) TO '{target}') FROM w",
        "ATTACH '{target}' AS other",
        "EXPORT DATABASE '{target}'",
        "INSTALL httpfs",
    ],
)
def test_it_cannot_change_the_store(lab, statement):
    with pytest.raises(TkError, match="only reads"):
        lab.store.sql(statement.format(target=lab.root / "new"))
    assert not (lab.root / "new").exists()


def test_temporary_tables_parameters_and_listings(sample):
    assert (
        sample.sql(
            "CREATE TEMP TABLE t AS FROM jobs WHERE name <> 'copy'; SELECT count(*) FROM t WHERE job_id = $j",
            j="1514938",
        ).item()
        == 1
    )
    assert set(sample.sql("SHOW TABLES")["name"]) == view_names()
    assert sample.sql("PIVOT jobs ON partition USING count(*) GROUP BY cluster").height == 1


def test_an_interval_reaches_python(sample):
    assert sample.sql("SELECT ended_at - started_at FROM jobs WHERE job_id = '1514938'").item() == timedelta(
        seconds=649
    )


def test_ctrl_c_stops_a_query(lab):
    command = [sys.executable, "-m", "telemetry_kit", "sql", "--json", "--store", lab.root]
    endless = (
        "SELECT count(*) FROM range(1000000) AS a, range(1000000) AS b WHERE hash(a.range * b.range) = 2"
    )
    with subprocess.Popen([*command, endless], stderr=subprocess.PIPE, text=True) as process:
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=20)[1].strip() == "Aborted!"
        finally:
            process.kill()


def test_any_duckdb_can_open_the_store(sample):
    with duckdb.connect() as db:
        db.execute(tk("sql", "--script", "--sample").stdout)
        query = "SELECT sum(energy_mj)::BIGINT FROM energy_ledger"
        assert db.execute(query).fetchall() == sample.sql(query).rows()


def test_json_spells_times_in_utc(lab):
    query = "SELECT TIMESTAMP '2026-03-02 10:00:00.5' AS a, "
    query += "TIMESTAMPTZ '2026-03-02 10:00:00+02' AS b, 'nan'::DOUBLE AS c"
    done = lab.tk("sql", "--json", input=query, env={"TZ": "Asia/Tokyo"})
    assert json.loads(done.stdout) == [
        {"a": "2026-03-02T10:00:00.500Z", "b": "2026-03-02T08:00:00Z", "c": None}
    ]


@pytest.mark.parametrize("flag", ["--csv", "--parquet"])
def test_exported_views_are_ingested_as_those_views(lab, tmp_path, flag):
    jobs = lab.sacct(
        job(1, 0, 600, tres="cpu=8,gres/gpu=1", name="=sum(a1)"), job(2, 0, 600, "n[2-3]", energy=7000)
    )
    lab.ingest(jobs, lab.samples(steady("n1", 500, 0, 900)), lab.samples(steady("n1", 200, 0, 900, gpu=0)))
    copy = Lab(tmp_path / "copy", 'timezone = "Asia/Tokyo"')
    for view in ("jobs", "node_samples", "gpu_samples"):
        assert lab.tk("sql", f"FROM {view}", flag, tmp_path / view).returncode == 0
        assert (tmp_path / view).stat().st_mode & 0o077 == 0
        copy.ingest(tmp_path / view)
    for view in ("jobs", "energy_ledger"):
        assert copy.rows(f"FROM {view} ORDER BY ALL") == lab.rows(f"FROM {view} ORDER BY ALL")


def test_the_prompt_survives_a_mistake_and_keeps_history(lab, tmp_path):
    terminal, side = pty.openpty()
    command = [sys.executable, "-m", "telemetry_kit", "sql", "--store", lab.root]
    with subprocess.Popen(
        command, stdin=side, stdout=side, stderr=side, env=os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    ) as process:
        shown = b""
        for line in (b"SELECT nonsense;", b"SELECT 6 *", b"7 AS answer;", b".quit"):
            seen = len(shown)
            while not shown[seen:].endswith((b"tk> ", b"  -> ")):
                shown += os.read(terminal, 4096)
            os.write(terminal, line + b"\n")
    assert process.returncode == 0
    assert b"Binder Error" in shown
    assert b" 42" in shown
    assert "7 AS answer;" in (tmp_path / "telemetry-kit/sql_history").read_text().replace("\\040", " ")
