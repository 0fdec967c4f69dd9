-- `lines` for the picked runs: the whole run from the ledger, EAR's applications, and Slurm's other steps.
CREATE OR REPLACE TABLE picked_charges AS
SELECT
    *,
    measured_mj(host_mj, host_method, gpu_mj) AS measured_mj,
    estimated_mj(host_mj, host_method, gpu_estimate_mj) AS estimated_mj
FROM stored.charges SEMI JOIN picked USING (run_id);

CREATE OR REPLACE TABLE lines AS
WITH apps AS (
    FROM app_signatures SEMI JOIN picked USING (run_id)
),

footprints AS (
    SELECT
        run_id,
        node,
        sum(
            pue * carbon_of(measured_mj + estimated_mj, carbon_known_mj, carbon_ug, carbon_g_per_kwh)
            * (least(charge.to_ms, periods.to_ms) - greatest(charge.from_ms, periods.from_ms)) / (charge.to_ms - charge.from_ms)
        ) AS carbon_g
    FROM priced(picked_charges, stored.grid_samples) AS charge
    JOIN periods ON charge.from_ms < periods.to_ms AND periods.from_ms < charge.to_ms
    GROUP BY ALL
),

-- The GPUs that are surely the run's own: those bound to it, or all of a node's where it holds them all.
gpu_means AS (
    SELECT run_id, node, gpu, avg(COLUMNS('^(power_w|gflops)$|_(pct|mhz|c|bytes_per_s)$'))
    FROM (
        SELECT run_id, node, from_ms, to_ms, gpu_method, unnest(range(from_ms // 3600000, to_ms // 3600000 + 1)) AS hour
        FROM picked_charges WHERE gpu_method = 'direct'
    )
    JOIN (SELECT run_id, job_id AS printed_id, job_id_raw FROM picked) USING (run_id)
    JOIN (SELECT *, epoch_ms(sampled_at) AS t, t // 3600000 AS hour FROM stored.gpu_samples) USING (node, hour)
    WHERE t >= from_ms AND t < to_ms AND coalesce(job_id IN (printed_id, coalesce(job_id_raw, '')), true)
    GROUP BY ALL
),

sampled AS (
    SELECT run_id, node, list(gpu_means ORDER BY gpu)::{gpu_readings} AS sampled_gpus FROM gpu_means GROUP BY ALL
),

by_node AS (
    SELECT
        run_id, node,
        max(node_count) AS nodes,
        sum(measured_mj) / 1000 AS measured_j,
        sum(estimated_mj) / 1000 AS estimated_j,
        sum(gpu_mj) / 1000 AS gpu_j,
        coalesce(sum(to_ms - from_ms) FILTER (host_method <> 'estimated' OR gpu_mj IS NOT NULL), 0) AS covered_ms,
        min(bound) AS bound,
        bool_and(evidence = 'counter') AS is_counted
    FROM picked_charges
    GROUP BY ALL
),

totals AS (
    SELECT
        run_id,
        sum(measured_j) + sum(estimated_j) AS run_j,
        sum(carbon_g) / nullif(run_j, 0) AS carbon_g_per_j,
        bool_and(is_counted) AS is_counted
    FROM by_node JOIN footprints USING (run_id) WHERE by_node.node IS NOT DISTINCT FROM footprints.node
    GROUP BY run_id
),

whole_runs AS (
    SELECT
        sb.* EXCLUDE (run_id, step_id, app_id, node, nodes, started_at, ended_at, duration_s, power_w, energy_j, gpu_readings),
        run.run_id,
        'sb' AS step_id,
        0 AS app_id,
        run.name AS application,
        held.node,
        coalesce(held.node_count, run.nodes) AS nodes,
        dated(coalesce(held.from_ms, epoch_ms(run.started_at))) AS started_at,
        if(run.ended_at IS NULL, NULL, dated(coalesce(held.to_ms, epoch_ms(run.ended_at)))) AS ended_at,
        run.duration_s,
        measured_j + estimated_j AS energy_j,
        measured_j,
        estimated_j,
        (measured_j + estimated_j) / nullif(run.duration_s, 0) AS power_w,
        gpu_j / nullif(run.duration_s, 0) AS gpu_power_w,
        coalesce(covered_ms, 0) / (held.to_ms - held.from_ms) AS coverage,
        by_node.bound,
        carbon_g,
        coalesce(sampled_gpus, sb.gpu_readings) AS gpu_readings
    FROM picked AS run
    LEFT JOIN (FROM stored.claims WHERE kind = 'allocation') AS held USING (run_id)
    LEFT JOIN by_node ON by_node.run_id = run.run_id AND by_node.node IS NOT DISTINCT FROM held.node
    LEFT JOIN footprints ON footprints.run_id = run.run_id AND footprints.node IS NOT DISTINCT FROM held.node
    LEFT JOIN sampled ON sampled.run_id = run.run_id AND sampled.node = held.node
    LEFT JOIN (SELECT DISTINCT ON (run_id, node) * FROM apps WHERE step_id = 'sb' AND app_id = 0 ORDER BY name) AS sb
        ON sb.run_id = run.run_id AND sb.node = held.node
),

applications AS (
    SELECT
        * REPLACE (
            if($power_signature, coalesce(daemon_power_w, power_w), power_w) AS power_w,
            if($power_signature, coalesce(daemon_duration_s, duration_s), duration_s) AS duration_s,
            if($power_signature, coalesce(daemon_freq_mhz, cpu_freq_mhz), cpu_freq_mhz) AS cpu_freq_mhz,
            if($power_signature, coalesce(daemon_power_w * daemon_duration_s, energy_j), energy_j) AS energy_j
        ),
        name AS application
    FROM apps
    WHERE step_id <> 'sb' OR app_id <> 0
    QUALIFY node IS NOT NULL OR count(node) OVER (PARTITION BY run_id, step_id) = 0
),

other_steps AS (
    SELECT step.*, if(node_list SIMILAR TO '[\w.-]+', node_list, NULL) AS node
    FROM job_steps AS step SEMI JOIN picked USING (run_id) ANTI JOIN applications USING (run_id, step_id)
),

-- A step's part of the ledger, by time and nodes.
met AS (
    SELECT
        run_id, step_id,
        sum(
            COLUMNS('^(measured|estimated)_mj$')
            * (least(to_ms, until_ms) - greatest(from_ms, epoch_ms(started_at))) / (to_ms - from_ms)
        ),
        count(DISTINCT place) AS places
    FROM (SELECT *, coalesce(epoch_ms(ended_at), epoch_ms(started_at) + 1000 * duration_s) AS until_ms FROM other_steps) AS step
    JOIN picked_charges AS charge USING (run_id)
    WHERE from_ms < until_ms AND epoch_ms(started_at) < to_ms AND coalesce(step.node = charge.node, true)
    GROUP BY ALL
),

-- Where the run's figure is Slurm's counter, each step has the same share of its own counter.
slurm_steps AS (
    SELECT
        run_id, step_id, step.node, step.nodes, step.started_at, step.ended_at, step.duration_s,
        0 AS app_id,
        step.name AS application,
        if(is_counted, step.consumed_energy_j * coalesce(run_j / run.consumed_energy_j, 1), NULL) AS counted_j,
        coalesce(least(step.nodes / places, 1), 1) / 1000 AS scale,
        coalesce(counted_j, scale * measured_mj, step.consumed_energy_j) AS measured_j,
        if(measured_j IS NULL, NULL, coalesce(if(counted_j IS NULL, scale * estimated_mj, 0), 0)) AS estimated_j,
        measured_j + estimated_j AS energy_j,
        energy_j / nullif(step.duration_s, 0) AS power_w
    FROM other_steps AS step
    JOIN picked AS run USING (run_id)
    LEFT JOIN totals USING (run_id)
    LEFT JOIN met USING (run_id, step_id)
),

parts AS (
    SELECT *, energy_j AS measured_j, 0 AS estimated_j, true AS is_ears FROM applications
    UNION ALL BY NAME
    SELECT * EXCLUDE (counted_j, scale) FROM slurm_steps
),

everything AS (
    FROM whole_runs
    UNION ALL BY NAME
    SELECT parts.*, energy_j * carbon_g_per_j AS carbon_g FROM parts LEFT JOIN totals USING (run_id)
    UNION ALL BY NAME
    SELECT NULL::TIMESTAMP AS sampled_at, NULL::DOUBLE AS iteration_s, NULL::DOUBLE AS elapsed_s WHERE false
)

SELECT everything.*, (run_id, step_id, app_id, application, if($per_node, node, NULL)) AS line
FROM everything JOIN picked USING (run_id)
WHERE steps IS NULL OR list_contains(steps, step_id);
