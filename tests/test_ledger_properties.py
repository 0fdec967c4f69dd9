"""What must hold on any cluster, tried on seeded random ones."""

import random
from itertools import pairwise

import pytest
from lab import DAY, HOUR, Lab, assert_same_tables, at, iso, job, loop, signature

from telemetry_kit.accounting import metering
from telemetry_kit.accounting.periods import KEYS

SITE = """
timezone = "Asia/Kathmandu"
pue = [{ value = 1.2 }, { from = 2026-03-03, value = 1.5 }]
departments = { science = ["a0", "a1"] }
node_types.big = { nodes = "n[1-2]", island = 1, cores = 64, gpus = 2, idle_w = 200 }
"""
NODES = ("n1", "n2", "n3", "n4")
SPAN_S = 2 * DAY


def random_jobs(rng):
    jobs = []
    for number in range(1, rng.randint(15, 40)):
        start = rng.randrange(SPAN_S)
        length = rng.choice([rng.randint(1, 600), rng.randint(600, 8 * HOUR)])
        nodes = rng.sample(NODES, rng.choice([1, 1, 1, 2]))
        gpus = f",gres/gpu={rng.randint(1, 2)}" * (rng.random() < 0.4)
        energy = int(len(nodes) * length * rng.uniform(100, 900)) if rng.random() < 0.7 else ""
        owner = {"user": f"u{number % 5}", "account": f"a{number % 3}", "name": f"app{number % 7}"}
        tres = f"cpu={rng.randint(2, 40)}{gpus}"
        jobs.append(
            job(
                number,
                start,
                start + length,
                ",".join(nodes),
                submit=start - 60,
                energy=energy,
                tres=tres,
                **owner,
            )
        )
    return jobs


def random_series(rng, node, low_w, high_w, gaps=True, **fields):
    t, step, rows = rng.randrange(HOUR), rng.choice([120, 280, 1000, 2 * HOUR]), []
    while t < SPAN_S:
        rows.append({"t": t, "node": node, "power_w": rng.randint(low_w, high_w)} | fields)
        t += round(
            step * rng.uniform(0.8, 1.05) * (rng.choice([4, 6, 30]) if gaps and rng.random() < 0.03 else 1), 3
        )
    return rows


def random_facts(rng):
    """Each kind of input: the Lab method that writes it, and its rows."""
    jobs = random_jobs(rng)
    running = [
        record | {"end": None, "state": "RUNNING", "energy": "", "elapsed": int(record["elapsed"] * part)}
        for record in rng.sample(jobs, 6)
        for part in (0.3, 0.6)
    ]
    with_ear = [
        (record["id"], record["start"], record["end"], record["nodes"][:2]) for record in rng.sample(jobs, 4)
    ]
    bound = rng.choice(jobs)
    return [
        ("sacct", jobs + running),
        ("samples", [row for node in rng.sample(NODES, 2) for row in random_series(rng, node, 300, 900)]),
        (
            "samples",
            [
                row
                for node in ("n1", "n3")
                for gpu in (0, 1)
                for row in random_series(rng, node, 50, 300, gpu=gpu)
            ],
        ),
        (
            "samples",
            [
                {"t": t, "node": bound["nodes"][:2], "gpu": 0, "job_id": bound["id"], "power_w": 99}
                for t in range(bound["start"], bound["end"] + 1, 200)
            ],
        ),
        (
            "ear",
            [
                signature(n, step, a, b, rng.randint(100, 500), node)
                for n, a, b, node in with_ear[:3]
                for step in ("sb", 0)[n % 2 :]
            ],
        ),
        (
            "ear",
            [
                loop(n, 0, t, rng.randint(100, 500), node)
                for n, a, b, node in with_ear[1:]
                for t in range(a + 1, b + 1, 250)
            ],
        ),
        (
            "grid",
            [
                (h * HOUR, (h + 1) * HOUR, rng.randint(20, 600), rng.randint(-5, 30) / 100)
                for h in range(6, 40)
            ],
        ),
    ]


def write(lab, method, rows):
    return lab.samples(rows) if method == "samples" else getattr(lab, method)(*rows)


@pytest.mark.parametrize("seed", range(6))
def test_order_repetition_and_splitting_change_nothing(tmp_path, seed, monkeypatch):
    rng = random.Random(seed)
    facts = random_facts(rng)
    whole = Lab(tmp_path / "whole", SITE)
    whole.ingest(*(write(whole, *kind) for kind in facts))

    pieces, files = Lab(tmp_path / "pieces", SITE), []
    for method, rows in facts:
        rows = rng.sample(rows, len(rows)) if rng.random() < 0.3 else sorted(rows, key=_when)
        cuts = sorted({0, len(rows), *(rng.randrange(len(rows)) for _ in range(2))})
        files += [write(pieces, method, rows[max(low - 2, 0) : high]) for low, high in pairwise(cuts)]
    files += rng.sample(files, 2)
    rng.shuffle(files)
    monkeypatch.setattr(metering, "BATCH_ROWS", 700)
    for path in files:
        pieces.store.ingest(path)
    assert pieces.store.check() == []
    assert_same_tables(whole.tables(), pieces.tables())


def _when(row):
    return (
        row[0]
        if isinstance(row, tuple)
        else next(row[key] for key in ("t", "start", "TIMESTAMP", "START_TIME") if key in row)
    )


@pytest.mark.parametrize("seed", range(10, 13))
def test_forgetting_and_rebuilding_give_what_a_fresh_store_would(tmp_path, seed):
    rng = random.Random(seed)
    facts = random_facts(rng)
    lab, fresh = Lab(tmp_path / "lab", SITE), Lab(tmp_path / "fresh", SITE)
    mistakes = [write(lab, method, rows[::5]) for method, rows in random_facts(rng)]
    lab.ingest(*(write(lab, *kind) for kind in facts), *mistakes)
    for path in mistakes:
        lab.store.forget(path)
    fresh.ingest(*(write(fresh, *kind) for kind in facts))
    assert_same_tables(fresh.tables(), lab.tables())
    lab.store.rebuild()
    assert_same_tables(fresh.tables(), lab.tables())


@pytest.mark.parametrize("seed", range(20, 26))
def test_jobs_plus_no_job_equal_the_metered_energy(tmp_path, seed):
    rng = random.Random(seed)
    lab = Lab(tmp_path, SITE)
    meters = {node: random_series(rng, node, 300, 900, gaps=False) for node in NODES}
    others = [kind for number, kind in enumerate(random_facts(rng)) if number != 1]
    lab.ingest(*(lab.samples(rows) for rows in meters.values()), *(write(lab, *kind) for kind in others))
    for node, rows in meters.items():
        trapezoids = sum((b["t"] - a["t"]) * (a["power_w"] + b["power_w"]) / 2 for a, b in pairwise(rows))
        first, last = (iso(rows[end]["t"] + slack) for end, slack in ((0, 0), (-1, 0.001)))
        metered = f"node = '{node}' AND started_at >= '{first}' AND ended_at <= '{last}'"
        assert sum(lab.energy(metered).values()) == pytest.approx(trapezoids, abs=0.05)


@pytest.mark.parametrize("seed", range(30, 33))
def test_every_breakdown_has_the_same_total(tmp_path, seed):
    rng = random.Random(seed)
    lab = Lab(tmp_path, SITE)
    lab.ingest(*(write(lab, *kind) for kind in random_facts(rng)))

    def totals(*window, by=None):
        report = lab.store.ereport(*window, by=by)
        return int((report["energy_j"] * 1000).round().sum()), report["carbon_g"].sum()

    energy_mj, carbon_g = totals()
    assert energy_mj == lab.value("SELECT sum(energy_mj)::BIGINT FROM energy_ledger")
    for key in KEYS:
        assert totals(by=key) == (energy_mj, pytest.approx(carbon_g, rel=1e-4))
    cuts = [None, *(at(t) for t in sorted(rng.sample(range(SPAN_S), 3))), None]
    assert sum(totals(*window, by="user")[0] for window in pairwise(cuts)) == energy_mj
