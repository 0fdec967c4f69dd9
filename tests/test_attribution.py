"""Who pays for which joule: a hand-worked case for each rule of docs/attribution.md."""

import pytest
from lab import HOUR, job, loop, signature, steady

# Without its four GPUs, this node idles at 128 W.
SIZED = 'node_types.a = { nodes = "n[1-4]", cores = 64, gpus = 4, idle_w = 288, gpu_model = "v100" }'


def gpus(watts, start=0, end=HOUR, node="n1", **fields):
    return [row for gpu, w in enumerate(watts) for row in steady(node, w, start, end, gpu=gpu, **fields)]


def tres(cpus, gpu_count=0):
    return {"tres": f"cpu={cpus},node=1" + f",gres/gpu={gpu_count}" * bool(gpu_count)}


def watts(lab, where="true"):
    """Energy as the mean power over an hour."""
    return {name: pytest.approx(joules / HOUR, abs=1e-6) for name, joules in lab.energy(where).items()}


class TestEvidence:
    @pytest.mark.parametrize(
        ("best", "expected_w"),
        [(0, 700), (1, 600), (2, 500), (3, 450), (4, 400), (5, 150), (6, 52)],
        ids=["meter", "sb", "steps", "loops", "counter", "components", "estimate"],
    )
    def test_the_best_wins_and_levels_are_never_added(self, lab, best, expected_w):
        package = [
            {"t": t, "node": "n1", "package_power_w": 120, "dram_power_w": 30} for t in range(0, HOUR + 1, 60)
        ]
        levels = [
            lab.samples(steady("n1", 700, 0, HOUR)),
            lab.ear(signature(1, "sb", 0, HOUR, 600)),
            lab.ear(signature(1, 0, 0, HOUR, 500, app=7)),
            lab.ear(*(loop(1, 0, t, 450, app=7) for t in range(10, HOUR + 1, 10))),
            lab.sacct(job(1, 0, HOUR, energy=400 * HOUR)),
            lab.samples(package),
            lab.sacct(job(1, 0, HOUR, cpus=10)),
        ]
        lab.ingest(*levels[best:])
        assert watts(lab) == {"1": expected_w}

    def test_a_source_replaces_only_what_it_covers(self, lab):
        lab.ingest(
            lab.samples(steady("n1", 500, 0, 1800)),
            lab.sacct(job(1, 0, HOUR, "n[1-2]", energy=2 * 400 * HOUR)),
        )
        assert watts(lab) == {"1": 250 + 200 + 400}

    def test_a_total_fixes_the_amount_and_loops_shape_it(self, lab):
        loops = [loop(1, 0, t, 100 if t <= 900 else 300, app=7) for t in range(10, 1801, 10)]
        lab.ingest(lab.ear(signature(1, 0, 0, 1800, 400, app=7)), lab.ear(*loops))
        assert lab.rows("SELECT energy_j FROM energy_ledger ORDER BY started_at") == [(180_000,), (540_000,)]

    def test_without_loops_the_gpus_shape_it(self, lab):
        ramp = gpus([50], 0, 900, interval_s=60)[1:] + gpus([650], 960, 1800, interval_s=60)
        lab.ingest(lab.ear(signature(1, "sb", 0, 1800, 450)))
        lab.ingest(lab.samples(ramp))
        assert lab.rows("SELECT energy_j / 900 FROM energy_ledger ORDER BY started_at, component") == [
            (50,),
            (100,),
            (650,),
            (100,),
        ]

    def test_applications_in_one_step_add_up(self, lab):
        lab.ingest(lab.ear(signature(1, 0, 0, HOUR, 100, app=1), signature(1, 0, 0, HOUR, 200, app=2)))
        assert watts(lab) == {"1": 300}

    @pytest.mark.parametrize("skew_s", [-30, 5, 2 * HOUR])
    @pytest.mark.parametrize("kind", ["sb", "step", "loops"])
    def test_ears_clock_may_be_off(self, lab, kind, skew_s):
        rows = {
            "sb": [signature(1, "sb", skew_s, 3 * HOUR + skew_s, 500)],
            "step": [signature(1, 0, 3 * HOUR - 10 + skew_s, 3 * HOUR + skew_s, 500)],
            "loops": [loop(1, 0, t + skew_s, 500) for t in range(3 * HOUR - 600, 3 * HOUR + 1, 10)],
        }
        lab.ingest(lab.sacct(job(1, 0, 3 * HOUR, energy=1500 * HOUR)), lab.ear(*rows[kind]))
        assert watts(lab) == {"1": 1500}

    def test_a_step_without_times_replaces_only_its_own_length(self, lab):
        step = signature(1, 0, 0, 900, 800) | {"START_TIME": None, "END_TIME": None}
        lab.ingest(lab.sacct(job(1, 0, HOUR, energy=400 * HOUR)), lab.ear(step))
        assert watts(lab) == {"1": 200 + 300}

    def test_a_long_job_on_a_large_node(self, lab):
        lab.ingest(lab.ear(signature(1, "sb", 0, 2000 * HOUR, 15_000)))
        assert watts(lab) == {"1": 2000 * 15_000}

    def test_gpus_are_inside_the_node_meter(self, lab):
        lab.ingest(
            lab.samples(steady("n1", 1000, 0, HOUR)),
            lab.samples(gpus([300, 400])),
            lab.sacct(job(1, 0, HOUR, **tres(8, 2))),
        )
        assert watts(lab, "component = 'gpu'") == {"1": 700}
        assert watts(lab, "component = 'host'") == {"1": 300}

    def test_the_host_is_never_negative(self, lab):
        lab.ingest(lab.samples(steady("n1", 600, 0, HOUR)), lab.samples(gpus([300, 400])))
        assert watts(lab, "component = 'gpu'") == {None: 600}
        assert watts(lab, "component = 'host'") == {None: 0}

    @pytest.mark.parametrize(("counter_w", "total_w"), [(1000, 1000), (200, 900)])
    def test_a_counter_below_the_gpus_is_the_hosts_alone(self, lab, counter_w, total_w):
        lab.ingest(
            lab.samples(gpus([300, 400])), lab.sacct(job(1, 0, HOUR, energy=counter_w * HOUR, **tres(8, 2)))
        )
        assert watts(lab) == {"1": total_w}

    def test_a_blank_job_takes_its_numbered_steps_as_a_lower_bound(self, lab):
        steps = [
            job("1.batch", 0, HOUR, energy=900_000),
            job("1.0", 0, 900, energy=200_000),
            job("1.1", 900, 1800, energy=300_000),
        ]
        lab.ingest(lab.sacct(job(1, 0, HOUR, energy=""), *steps))
        assert lab.rows("SELECT energy_j, estimated_j, bound FROM job_energy") == [(500_000, 0, "lower")]


class TestSharedNodes:
    def test_a_metered_host_is_split_by_cores(self, lab):
        lab.ingest(
            lab.samples(steady("n1", 400, 0, HOUR)),
            lab.sacct(job(1, 0, HOUR, cpus=24), job(2, 0, HOUR, cpus=8)),
        )
        assert watts(lab, "method = 'apportioned'") == {"1": 300, "2": 100}

    def test_unallocated_cores_idle_at_nobodys_expense(self, lab):
        lab.configure(SIZED)
        lab.ingest(
            lab.samples(steady("n1", 464, 0, HOUR)),
            lab.sacct(job(1, 0, HOUR, cpus=24), job(2, 0, HOUR, cpus=8)),
        )
        assert watts(lab) == {"1": 300, "2": 100, None: 64}

    def test_gpus_are_split_by_count_and_unallocated_ones_go_to_no_job(self, lab):
        jobs = lab.sacct(
            job(1, 0, HOUR, **tres(8, 2)), job(2, 0, HOUR, **tres(8, 1)), job(3, 0, HOUR, **tres(8))
        )
        lab.ingest(lab.samples(gpus([100, 200, 300, 200])), jobs)
        assert watts(lab, "component = 'gpu'") == {"1": 400, "2": 200, None: 200}

    def test_mig_instances_are_split_by_slices(self, lab):
        jobs = [
            job(n, 0, HOUR, tres=f"cpu=1,gres/gpu:{profile}=1,gres/gpu=1")
            for n, profile in ((1, "1g.10gb"), (2, "3g.40gb"))
        ]
        lab.ingest(lab.samples(gpus([280])), lab.sacct(*jobs))
        assert lab.energy("component = 'gpu'") == pytest.approx(
            {"1": 40 * HOUR, "2": 120 * HOUR, None: 120 * HOUR}, rel=1e-5
        )

    def test_a_bound_gpu_goes_to_its_job_and_is_counted_once(self, lab):
        own_log = lab.samples(steady("n1", 310, 0, HOUR, step=30, gpu=1, job_id=1))
        lab.ingest(
            lab.samples(gpus([100, 300])),
            own_log,
            lab.sacct(job(1, 0, HOUR, **tres(8, 1)), job(2, 0, HOUR, **tres(8, 1))),
        )
        assert watts(lab, "component = 'gpu'") == {"1": 310, "2": 90}

    def test_a_uuid_finds_a_jobs_gpu_in_the_nodes_log(self, lab):
        nodes = [row | {"gpu_uuid": f"GPU-{row['gpu']}"} for row in gpus([100, 300])]
        lab.ingest(lab.samples(nodes), lab.samples(gpus([310], job_id=1, gpu_uuid="GPU-1")))
        assert watts(lab) == {"1": 300, None: 100}

    def test_two_jobs_may_each_call_their_gpu_0(self, lab):
        lab.ingest(lab.samples(gpus([100], job_id=1)), lab.samples(gpus([300], job_id=2)))
        assert watts(lab) == {"1": 100, "2": 300}
        lab.ingest(lab.samples(gpus([300, 50, 100])))
        assert watts(lab) == {"1": 100, "2": 300, None: 50}

    def test_mig_instances_that_log_their_board_share_it_by_slices(self, lab):
        jobs = [job(n, 0, HOUR, tres=f"cpu=1,gres/gpu:{slices}g.20gb=1") for n, slices in ((1, 1), (2, 4))]
        lab.ingest(lab.sacct(*jobs), *(lab.samples(gpus([350], job_id=n, gpu_uuid="GPU-a")) for n in (1, 2)))
        assert lab.energy("component = 'gpu'") == pytest.approx(
            {"1": 50 * HOUR, "2": 200 * HOUR, None: 100 * HOUR}, rel=1e-5
        )

    def test_gpus_that_ears_figure_cannot_include_go_to_no_job(self, lab):
        lab.ingest(
            lab.samples(gpus([300] * 4)),
            lab.sacct(job(1, 0, HOUR, **tres(8, 1))),
            lab.ear(signature(1, "sb", 0, HOUR, 450)),
        )
        assert watts(lab) == {"1": 450, None: 900}

    def test_ears_figures_are_already_shares(self, lab):
        lab.ingest(lab.ear(signature(1, "sb", 0, HOUR, 300), signature(2, "sb", 0, HOUR, 100)))
        assert watts(lab, "method = 'direct'") == {"1": 300, "2": 100}

    def test_beside_ear_a_neighbour_gets_what_the_counter_has_left(self, lab):
        jobs = lab.sacct(*(job(n, 0, HOUR, cpus=8, energy=400 * HOUR) for n in (1, 2)))
        lab.ingest(jobs, lab.ear(signature(1, "sb", 0, HOUR, 300)))
        assert watts(lab) == {"1": 300, "2": 100}


class TestSlurmsCounter:
    def test_the_node_used_what_the_longer_job_reports(self, lab):
        lab.ingest(
            lab.sacct(
                job("1", 0, 2 * HOUR, cpus=8, energy=3_600_000),
                job("2", HOUR, 2 * HOUR, cpus=8, energy=2_520_000),
            )
        )
        assert lab.energy() == {"1": 1_080_000 + 1_260_000, "2": 1_260_000}

    def test_nested_to_any_depth(self, lab):
        # The node draws 100, 200, 400, 200 and 100 W in five hours.
        spans = [(0, 5, 1000), (1, 4, 800), (2, 3, 400)]
        lab.ingest(
            lab.sacct(
                *(
                    job(n, a * HOUR, b * HOUR, cpus=8, energy=wh * HOUR)
                    for n, (a, b, wh) in enumerate(spans, 1)
                )
            )
        )
        assert watts(lab) == {"1": 200 + 200 + 400 / 3, "2": 200 + 400 / 3, "3": 400 / 3}

    @pytest.mark.parametrize(("cpus", "gpu_count", "share_w"), [(16, 0, 100), (16, 2, 200), (64, 1, 400)])
    def test_nobody_pays_for_neighbours_that_are_not_on_record(self, lab, cpus, gpu_count, share_w):
        lab.configure(SIZED)
        lab.ingest(lab.sacct(job(1, 0, HOUR, energy=400 * HOUR, **tres(cpus, gpu_count))))
        assert lab.rows("SELECT energy_j, bound FROM job_energy") == [(share_w * HOUR, None)]
        assert sum(lab.energy().values()) == 400 * HOUR

    def test_a_jobs_own_gpu_log_does_not_raise_its_share(self, lab):
        lab.configure(SIZED)
        lab.ingest(
            lab.sacct(job(1, 0, HOUR, energy=2000 * HOUR, **tres(16, 1))), lab.samples(gpus([400], job_id=1))
        )
        assert watts(lab) == {"1": 500, None: 1500}

    def test_a_counter_of_one_node_beats_one_of_several(self, lab):
        jobs = (
            job(1, 0, HOUR, cpus=8, energy=1500 * HOUR),
            job(2, 0, HOUR - 1, "n[1-2]", cpus=16, energy=1800 * (HOUR - 1)),
        )
        lab.ingest(lab.sacct(*jobs))
        assert sum(lab.energy().values()) == 1500 * HOUR + 300 * (HOUR - 1)

    def test_a_counter_from_before_the_end_is_a_lower_bound(self, lab):
        lab.ingest(
            lab.sacct(job(1, 0, None, state="RUNNING", elapsed=60, energy=500), job(1, 0, HOUR, energy=0))
        )
        assert lab.rows("SELECT energy_j, bound FROM job_energy") == [(500, "lower")]

    def test_on_a_node_of_unknown_size_it_is_an_upper_bound(self, lab):
        lab.ingest(lab.sacct(job(1, 0, HOUR, cpus=16, energy=400 * HOUR)))
        assert lab.rows("SELECT energy_j, bound FROM job_energy") == [(400 * HOUR, "upper")]


class TestEstimates:
    def test_from_the_node_type_and_cpu_use(self, lab):
        lab.configure('[node_types.a]\nnodes = "n1"\ncores = 100\nidle_w = 200\npeak_w = 600')
        lab.ingest(lab.sacct(job(1, 0, HOUR, cpus=10, cpu_time="05:00:00")))
        assert watts(lab, "NOT is_measured") == {"1": 10 * (2 + 0.5 * 4)}

    def test_only_the_gpus_that_were_not_measured(self, lab):
        lab.ingest(lab.samples(gpus([250])), lab.sacct(job(1, 0, HOUR, tres="cpu=10,gres/gpu:v100=2")))
        assert lab.rows("SELECT measured_j, estimated_j FROM job_energy") == [(250 * HOUR, (52 + 170) * HOUR)]

    def test_a_job_known_only_from_its_samples_causes_none(self, lab):
        lab.ingest(lab.samples(gpus([250])), job="7")
        assert lab.rows("SELECT job_id, measured_j, estimated_j, coverage FROM job_energy") == [
            ("7", 250 * HOUR, 0, 1)
        ]

    def test_an_unfinished_run_is_charged_up_to_its_elapsed_time(self, lab):
        lab.ingest(
            lab.samples(steady("n1", 100, 0, HOUR)), lab.sacct(job(1, 0, None, state="RUNNING", elapsed=900))
        )
        assert watts(lab) == {"1": 25, None: 75}
        assert lab.value("SELECT ended_at FROM jobs") is None

    @pytest.mark.parametrize(("state", "end"), [("PENDING", None), ("CANCELLED by 0", HOUR)])
    def test_a_job_that_never_ran_has_unknown_energy_not_zero(self, lab, state, end):
        lab.ingest(lab.sacct(job(1, None, end, "None assigned", state=state, submit=0, elapsed=0)))
        assert lab.rows("SELECT energy_j, coverage FROM job_energy") == [(None, None)]
