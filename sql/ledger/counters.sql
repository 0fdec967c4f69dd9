-- The host energy in each cell according to Slurm's counters, each of which covers the whole of its nodes.
--
-- Where jobs share a node, the shortest one's counter owns the cell. A longer job's counter keeps what is left
-- of it after the shorter ones within it, and spreads that over the cells that it owns.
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
        if(max(energy_mj) >= sum(gpus_mj), max(energy_mj) - sum(gpus_mj), max(energy_mj))::BIGINT AS host_mj,
        host_mj / sum(node_ms) AS host_w
    FROM covered
    GROUP BY run_id
),

stacked AS (
    SELECT
        cell, run_id, place, low, node_ms, bound, host_mj,
        (node_ms * lag(host_w) OVER by_length)::BIGINT AS shorter_mj
    FROM covered JOIN totals USING (run_id)
    WINDOW by_length AS (PARTITION BY cell ORDER BY bound NULLS FIRST, length_ms, host_w DESC, run_id)
),

remainders AS (
    SELECT
        run_id,
        greatest(max(host_mj) - coalesce(sum(shorter_mj), 0), 0)::BIGINT AS left_mj,
        sum(node_ms) FILTER (shorter_mj IS NULL)::BIGINT AS owned_ms
    FROM stacked
    GROUP BY run_id
),

owned AS (
    SELECT *, sum(node_ms) OVER (PARTITION BY run_id ORDER BY low, place ROWS UNBOUNDED PRECEDING)::BIGINT AS upto
    FROM stacked
    WHERE shorter_mj IS NULL
)

SELECT cell, portion(left_mj, upto - node_ms, upto, owned_ms) AS counter_mj, bound AS counter_bound
FROM owned JOIN remainders USING (run_id);
