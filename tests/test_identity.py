"""Which records are one run."""

from itertools import permutations

import pytest
from lab import DAY, HOUR, Lab, at, job, signature, steady


def test_finished_beats_running_beats_pending_in_any_order(tmp_path):
    snapshots = [
        job(1, None, None, "None assigned", state="PENDING", submit=0, elapsed=0, account="physics"),
        job(1, 30 * DAY, None, state="RUNNING", submit=0, elapsed=600, name="solve"),
        job(1, 30 * DAY, 30 * DAY + HOUR, state="FAILED", submit=0, energy=720_000),
    ]
    for number, order in enumerate(permutations(snapshots)):
        lab = Lab(tmp_path / str(number))
        for record in order:
            lab.ingest(lab.sacct(record))
        assert lab.rows("SELECT state, account, name, duration_s FROM jobs") == [
            ("FAILED", "physics", "solve", HOUR)
        ]
        assert lab.energy() == {"1": 720_000}


@pytest.mark.parametrize(
    ("second", "runs"),
    [
        pytest.param(job(1, HOUR, 2 * HOUR, energy=1000), 2, id="requeued at once"),
        pytest.param(job(1, 400 * DAY, 401 * DAY, energy=1000), 2, id="the id came round"),
        pytest.param(job(1, 0, HOUR, cluster="b", energy=1000), 2, id="another cluster, the same node name"),
        pytest.param(job(1, 0, HOUR, energy=1000), 1, id="no cluster named"),
        pytest.param(job(1, 1800, HOUR, cluster="a"), 1, id="overlapping"),
        pytest.param({"id": 1, "state": "COMPLETED", "energy": 1000}, 1, id="no times"),
    ],
)
def test_runs_of_one_id(lab, second, runs):
    lab.ingest(lab.sacct(job(1, 0, HOUR, cluster="a", energy=1000)))
    lab.ingest(lab.sacct(second))
    assert lab.rows("SELECT count(DISTINCT run_id), sum(energy_j) FROM job_energy") == [(runs, runs * 1000)]


def test_pieces_cut_by_the_export_window_are_one_run(lab):
    lab.ingest(*(lab.sacct(job(1, a, b, submit=-60, energy=9000)) for a, b in ((0, HOUR), (HOUR, 3 * HOUR))))
    assert lab.rows("SELECT duration_s, energy_j FROM jobs JOIN job_energy USING (run_id)") == [
        (3 * HOUR, 9000)
    ]


@pytest.mark.parametrize("flip", [1, -1])
def test_ear_knows_an_array_task_by_its_raw_id(lab, flip):
    files = [
        lab.sacct(job("900_1", 0, HOUR, raw=901, energy=1000)),
        lab.ear(signature(901, "sb", 0, HOUR, 100)),
    ]
    for path in files[::flip]:
        lab.ingest(path)
    assert lab.rows("SELECT job_id, energy_j FROM job_energy") == [("900_1", 100 * HOUR)]


def test_ears_steps_are_one_run_and_its_sb_rows_are_not(lab):
    steps = [signature(1, step, step * HOUR, step * HOUR + 60, 100) for step in range(3)]
    lab.ingest(
        lab.ear(*steps, signature(2, "sb", 0, 60, 100, "n2"), signature(2, "sb", HOUR, HOUR + 60, 100, "n2"))
    )
    assert lab.rows("SELECT job_id, energy_j FROM job_energy ORDER BY ALL") == [
        ("1", 18_000),
        ("2", 6000),
        ("2", 6000),
    ]


def test_a_run_without_times_or_nodes_keeps_its_energy(lab):
    lab.ingest(
        lab.sacct({"id": 1, "elapsed": 100, "energy": 5000}),
        lab.sacct({"id": 2, "start": 0, "end": 60, "energy": 700}),
    )
    rows = lab.rows("SELECT job_id, node, started_at, energy_j FROM energy_ledger ORDER BY 1")
    assert rows == [("1", None, None, 5000), ("2", None, at(0), 700)]


def test_times_that_arrive_later_date_the_energy(lab):
    lab.ingest(lab.sacct({"id": 1, "elapsed": 60, "energy": 5000}))
    lab.ingest(lab.sacct(job(1, 0, 60)))
    assert lab.rows("SELECT node, started_at, energy_j FROM energy_ledger") == [("n1", at(0), 5000)]


@pytest.mark.parametrize("flip", [1, -1])
def test_a_log_without_a_host_joins_its_jobs_only_node(lab, flip):
    log = lab.write(
        "timestamp, power.draw [W]\n"
        + "".join(f"{at(t):%Y/%m/%d %H:%M:%S}.000, 200 W\n" for t in range(0, 601, 60))
    )
    cluster = [lab.sacct(job(1, 0, 600, tres="cpu=8,gres/gpu=1")), lab.samples(steady("n1", 500, 0, 600))]
    for paths, options in [([log], {"job": "1"}), (cluster, {})][::flip]:
        lab.ingest(*paths, **options)
    assert lab.rows("SELECT energy_j, gpu_energy_j FROM job_energy") == [(300_000, 120_000)]
    assert lab.rows("SELECT DISTINCT node FROM energy_ledger") == [("n1",)]
