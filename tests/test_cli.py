"""The command's contract: streams, exit status, the sample, and users' text."""

import gzip
import json
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from lab import HOUR, job, steady, tk


def test_the_sample_stands_in_for_tables_only(sample, tmp_path):
    env = {"XDG_DATA_HOME": str(tmp_path)}
    assert tk("ingest", __file__, env=env).returncode == 1
    table = tk("eacct", "-j", "1514938", env=env)
    assert ("1514938-sb" in table.stdout, "synthetic sample" in table.stderr) == (True, True)
    for flags in (
        ["--json"],
        ["--csv", "-"],
        ["--parquet", tmp_path / "out"],
        ["--store", tmp_path / "none"],
    ):
        refused = tk("ereport", *flags, env=env)
        assert (refused.returncode, refused.stdout) == (1, "")
    assert tk("ereport", env=env | {"TK_STORE": str(tmp_path / "none")}).returncode == 1


def test_ingest_makes_the_default_store_from_standard_input(lab, tmp_path):
    env = {"XDG_DATA_HOME": str(tmp_path), "TZ": "Asia/Tokyo"}
    packed = lab.folder / "jobs.gz"
    packed.write_bytes(gzip.compress(lab.sacct(job(1, 0, 60, energy=6000)).read_bytes()))
    with packed.open() as stream:
        done = tk("ingest", "-", "--json", stdin=stream, env=env)
    assert json.loads(done.stdout).items() >= {"rows": 1, "added": 1, "rejected": 0}.items()
    assert "Asia/Tokyo (this machine's zone" in done.stderr
    (row,) = json.loads(tk("eacct", "--json", env=env).stdout)
    assert (row["job_id"], row["step_id"], row["power_w"], row["started_at"]) == (
        "1",
        "sb",
        100,
        "2026-03-01T15:00:00Z",
    )


def test_a_machine_zone_without_a_name_is_not_taken_for_utc(lab, tmp_path):
    done = tk("ingest", lab.sacct(job(1, 0, 60)), "--store", tmp_path / "new", env={"TZ": "XYZ-3"})
    assert (done.returncode, "give --tz" in done.stderr) == (1, True)


def test_patterns_and_rejected_rows(lab):
    lab.samples([*steady("n1", 100, 0, 600), {"t": 660, "node": "n1", "power_w": -5}])
    done = lab.tk("ingest", lab.folder / "input*")
    assert done.stdout == "Read 12 rows, added 11, rejected 1.\n"
    assert "Line 13" in done.stderr
    assert lab.rows("SELECT parse_filename(path), line FROM rejects") == [("input0.txt", 13)]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("eacct -j 5", 1, "no job 5"),
        ("eacct -F jZ", 2, "no column 'Z'"),
        ("eacct -n few", 2, "-n takes a number"),
        ("ereport -s 03/04/2026", 2, "is not a date"),
        ("ereport -s 2026-02-01 -e 2026-01-01", 2, "not after the start"),
        ("ereport --by colour", 2, "not one of user"),
        ("ereport -u all -n all", 2, "one key"),
        ("ereport --csv /no/such/folder/x", 1, "there is no folder"),
        ("ingest", 2, "name the files"),
        ("ingest missing.csv", 1, "no such file"),
        (f"ingest {__file__} --tz Mars", 2, "not a time zone"),
        ("sql FROM", 1, "syntax error"),
        ("store forget nothing", 1, "nothing was ingested"),
    ],
)
def test_mistakes_are_named(lab, arguments, status, message):
    done = lab.tk(*arguments.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_users_text_stays_text(lab):
    lab.ingest(lab.sacct(job(1, 0, 60, name="[red]\x1b[2J'; --", user="=1+1", energy=100)))
    assert "[red]\\x1b[2J'; --" in lab.tk("eacct").stdout
    assert "\n'=1+1,named" in lab.tk("ereport", "-u", "all", "--csv", "-").stdout
    assert lab.store.eacct(application="[red]\x1b[2J'; --").height == 1


def test_a_query_imports_only_what_it_needs(sample):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "telemetry_kit",
        "eacct",
        "-j",
        "1514938",
        "--store",
        sample.path,
    ]
    imported = {
        line.split()[-1]
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert imported & {"duckdb", "polars", "rich", "ClusterShell"} == {"duckdb"}


def program(folder, name, body):
    """A stand-in for one of Slurm's commands, and the environment that finds it."""
    path = folder / name
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return {"PATH": f"{folder}:/usr/bin:/bin"}


def test_sacct_continues_where_it_stopped(lab, tmp_path):
    answer, calls = lab.sacct(job(1, 0, HOUR, energy=100)), tmp_path / "calls"
    env = program(tmp_path, "sacct", f'echo "$SLURM_TIME_FORMAT $*" >> {calls}; cat {answer}')
    assert lab.tk("ingest", "--sacct", "--since", "2026-03-01", env=env).returncode == 0
    assert lab.tk("ingest", "--sacct", env=env).returncode == 0
    first, second = (line.split() for line in calls.read_text().splitlines())
    assert first[:7] == ["%s", "-a", "-D", "-P", "--noconvert", "-S", "2026-03-01T00:00:00"]
    assert (
        timedelta(hours=1)
        <= datetime.now(UTC) - datetime.fromisoformat(f"{second[6]}Z")
        < timedelta(hours=1.1)
    )
    assert lab.energy() == {"1": 100}

    printed = lab.tk("ingest", "--print-command").stdout
    failed = lab.tk("ingest", "--sacct", env=program(tmp_path, "sacct", "echo 'no database' >&2; exit 1"))
    assert (failed.returncode, "sacct failed: no database" in failed.stderr) == (1, True)
    assert lab.tk("ingest", "--print-command").stdout == printed


def test_init_takes_node_sizes_from_slurm(tmp_path):
    lines = "c01|64|(null)\nc02|64|(null)\nc02|64|(null)\n"
    lines += "g1|32|gpu:a100:4(S:0-1),shard:8\ng2|32|gpu:2\ng3|8|gpu:a100:1,gpu:1g.10gb:7"
    env = program(tmp_path, "sinfo", f"echo '{lines}'")
    assert tk("store", "init", "--store", tmp_path / "store", env=env).returncode == 0
    assert tomllib.loads((tmp_path / "store/site.toml").read_text())["node_types"] == {
        "64c": {"nodes": "c[01-02]", "cores": 64, "gpus": 0},
        "32c-4xa100": {"nodes": "g1", "cores": 32, "gpus": 4, "gpu_model": "a100"},
        "32c-2xgpu": {"nodes": "g2", "cores": 32, "gpus": 2},
        "8c-2xa100": {"nodes": "g3", "cores": 8, "gpus": 2, "gpu_model": "a100"},
    }
