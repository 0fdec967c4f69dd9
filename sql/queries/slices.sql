-- Adds 10 s slices to `lines` for the runs in `sampled`, a table of their measured charges. The ledger fixes
-- each charge's amount, so a shared node shows the run's share; the samples shape it in time.
INSERT INTO lines BY NAME
WITH samples AS (
    SELECT node, NULL::INT AS gpu, NULL AS job_id, sampled_at, coalesce(power_w, package_power_w) AS power_w, energy_counter_j, interval_s
    FROM stored.node_samples
    UNION ALL
    SELECT node, gpu, job_id, sampled_at, power_w, energy_counter_j, interval_s FROM stored.gpu_samples
),

intervals AS (
    SELECT
        node, gpu, job_id,
        epoch_ms(lag(sampled_at) OVER in_turn) AS t0,
        epoch_ms(sampled_at) AS t1,
        coalesce(power_w, greatest(1000 * (energy_counter_j - lag(energy_counter_j) OVER in_turn) / (t1 - t0), 0)) AS w1,
        if(power_w IS NULL OR interval_s IS NOT NULL, w1, coalesce(lag(power_w) OVER in_turn, w1)) AS w0
    FROM samples
    WHERE sampled_at BETWEEN epoch_ms($first_ms) AND epoch_ms($last_ms) AND node BETWEEN $first_node AND $last_node
        AND coalesce(power_w, energy_counter_j) IS NOT NULL AND node IN (SELECT node FROM sampled)
    WINDOW in_turn AS (PARTITION BY node, gpu, job_id ORDER BY sampled_at)
),

pieces AS (
    SELECT *, greatest(from_ms, slice_ms) AS low, least(to_ms, slice_ms + 10000) AS high, floor_ms(low, 60000) AS minute
    FROM (SELECT *, unnest(range(run_ms + floor_ms(from_ms - run_ms, 10000), to_ms, 10000)) AS slice_ms FROM sampled)
),

shapes AS (
    SELECT
        run_id, node, low,
        sum(energy) FILTER (gpu IS NULL) AS node_shape,
        sum(energy) FILTER (gpu IS NOT NULL) AS gpu_shape
    FROM (
        SELECT
            run_id, node, low, gpu,
            greatest(low, t0) AS a,
            least(high, t1) AS b,
            (b - a) * (w0 + (w1 - w0) * ((a - t0) + (b - t0)) / (2 * (t1 - t0))) AS energy
        FROM pieces
        JOIN (SELECT *, unnest(range(floor_ms(t0 - 10000, 60000), t1, 60000)) AS minute FROM intervals WHERE t1 - t0 <= 2 * day_ms())
            USING (node, minute)
        WHERE t0 < high AND low < t1 AND coalesce(job_id IN (printed_id, coalesce(raw_id, '')), true)
    )
    GROUP BY ALL
),

-- Where samples are missing, pruned ones included, a charge is flat.
shaped AS (
    SELECT
        *,
        (high - low) / (to_ms - from_ms) AS flat,
        if(count(node_shape) OVER charge = count(*) OVER charge, node_shape / nullif(sum(node_shape) OVER charge, 0), NULL) AS by_node,
        if(count(gpu_shape) OVER charge = count(*) OVER charge, gpu_shape / nullif(sum(gpu_shape) OVER charge, 0), NULL) AS by_gpu,
        gpu_mj * coalesce(by_gpu, by_node, flat) AS gpu_part_mj,
        if(evidence = 'meter', measured_mj * coalesce(by_node, flat), (measured_mj - coalesce(gpu_mj, 0)) * coalesce(by_node, flat) + coalesce(gpu_part_mj, 0))
            AS part_mj
    FROM pieces LEFT JOIN shapes USING (run_id, node, low)
    WINDOW charge AS (PARTITION BY run_id, node, from_ms)
)

SELECT
    run_id, node, application,
    'sb' AS step_id,
    0 AS app_id,
    dated(max(high)) AS sampled_at,
    (max(high) - any_value(run_ms)) / 1000 AS elapsed_s,
    sum(high - low) / 1000 AS duration_s,
    sum(part_mj) / sum(high - low) AS power_w,
    sum(gpu_part_mj) / sum(high - low) AS gpu_power_w,
    (run_id, 'sb', 0, concat(node, ' ', slice_ms)) AS line
FROM shaped
GROUP BY run_id, node, application, slice_ms;
