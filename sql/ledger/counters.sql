-- The host energy in each cell according to Slurm's counters, each of which covers the whole of its nodes.
--
-- Where jobs share a node, the finest counter owns the cell: of fewest nodes, and then shortest. A coarser one keeps
-- what is left of it after the finer ones within it, and spreads that over the cells that it owns.
CREATE OR REPLACE TABLE counted AS
WITH covered AS (
    SELECT
        cell, run_id, place, low, energy_mj, bound, gpus_mj,
        to_ms - from_ms AS length_ms,
        (high - low) * node_count AS node_ms
    FROM pieces JOIN spans USING (span, kind, run_id) LEFT JOIN (SELECT cell, gpus_mj FROM sensed) USING (cell)
    WHERE kind = 'allocation' AND energy_mj IS NOT NULL
),

-- A counter below the measured GPUs cannot include them: it is the processors' alone.
totals AS (
    SELECT
        run_id,
        coalesce(max(energy_mj) >= sum(gpus_mj), false) AS includes_gpus,
        (max(energy_mj) - if(includes_gpus, sum(gpus_mj), 0))::BIGINT AS host_mj,
        round(sum(node_ms) / max(length_ms)) AS width,
        host_mj / sum(node_ms) AS host_w
    FROM covered
    GROUP BY run_id
),

stacked AS (
    SELECT
        cell, run_id, place, low, node_ms, bound, host_mj, includes_gpus,
        (node_ms * lag(host_w) OVER finest_first)::BIGINT AS finer_mj
    FROM covered JOIN totals USING (run_id)
    WINDOW finest_first AS (PARTITION BY cell ORDER BY bound NULLS FIRST, width, length_ms, host_w DESC, run_id)
),

remainders AS (
    SELECT
        run_id,
        greatest(max(host_mj) - coalesce(sum(finer_mj), 0), 0)::BIGINT AS left_mj,
        sum(node_ms) FILTER (finer_mj IS NULL)::BIGINT AS owned_ms
    FROM stacked
    GROUP BY run_id
),

owned AS (
    SELECT *, sum(node_ms) OVER (PARTITION BY run_id ORDER BY low, place ROWS UNBOUNDED PRECEDING)::BIGINT AS upto
    FROM stacked
    WHERE finer_mj IS NULL
)

SELECT cell, portion(left_mj, upto - node_ms, upto, owned_ms) AS counter_mj, bound AS counter_bound, includes_gpus
FROM owned JOIN remainders USING (run_id);
