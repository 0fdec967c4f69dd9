-- A row for each way in which the ledger fails to balance. It shares no logic with the rules that it checks.
WITH charged AS (
    SELECT
        *,
        coalesce(host_mj, 0) + coalesce(gpu_mj, 0) + coalesce(gpu_estimate_mj, 0) AS energy_mj
    FROM stored.charges
),

-- Where a node has several meters, the ledger takes one at a time, and so no more than all of them.
meters AS (
    SELECT node, sum(energy_mj) AS all_mj, count(DISTINCT (cluster, is_counter)) AS meters
    FROM stored.metered
    WHERE kind = 'node'
    GROUP BY node
),

by_meter AS (
    SELECT node, sum(energy_mj) AS charged_mj FROM charged WHERE evidence = 'meter' GROUP BY node
),

days AS (
    SELECT day_of(from_ms) AS from_ms, sum(energy_mj) AS charged_mj
    FROM charged GROUP BY ALL
),

rolled AS (
    SELECT from_ms, dimension, sum(measured_mj + estimated_mj) AS rolled_mj FROM stored.daily GROUP BY ALL
)

SELECT format('node {} metered {} mJ, but {} mJ is charged', node, coalesce(all_mj, 0), coalesce(charged_mj, 0))
FROM meters FULL JOIN by_meter USING (node)
WHERE if(meters > 1, coalesce(charged_mj > all_mj, true), charged_mj IS DISTINCT FROM all_mj)
UNION ALL
SELECT DISTINCT format('the rollup for {} differs from the ledger', epoch_ms(from_ms)::DATE::VARCHAR)
FROM days FULL JOIN rolled USING (from_ms)
WHERE charged_mj IS DISTINCT FROM rolled_mj
UNION ALL
SELECT DISTINCT format('{} has a negative charge', place) FROM charged WHERE least(host_mj, gpu_mj, gpu_estimate_mj) < 0
UNION ALL
SELECT DISTINCT format('run {} is charged but not on record', run_id)
FROM charged ANTI JOIN stored.runs USING (run_id) WHERE run_id IS NOT NULL
UNION ALL
SELECT format('two runs have the id {}', run_id) FROM stored.runs GROUP BY run_id HAVING count(*) > 1
UNION ALL
SELECT DISTINCT format('{} is charged twice for the same time', place)
FROM charged
QUALIFY from_ms < lag(to_ms) OVER (PARTITION BY place, cluster, run_id ORDER BY from_ms)
