-- EAR's figure for each run in each cell. The job's row beats its steps, a step its applications, and an
-- application its loops. A total fixes the amount, and the finest figures under it shape it in time.
CREATE OR REPLACE TABLE ear_shares AS
WITH levelled AS (
    SELECT
        cell, span, run_id, step_id, low, high, energy_mj, gpu_mj, micro_gpus,
        list_position(['job', 'step', 'app', 'loop'], kind) AS level,
        (1000000 * energy_mj / (to_ms - from_ms))::BIGINT AS power_uw
    FROM pieces JOIN spans USING (span, kind, run_id)
    WHERE kind IN ('job', 'step', 'app', 'loop')
),

finest AS (
    SELECT
        cell, run_id,
        min(level) = 1 AS has_job_row,
        max(level) AS finest_level,
        arg_max(level_uw, level) AS finest_uw,
        arg_max(level_gpu_share, level) FILTER (level_gpu_share IS NOT NULL) AS finest_gpu_share,
        max(gpus) AS ear_gpus
    FROM (
        SELECT
            cell, run_id, level,
            sum(power_uw)::BIGINT AS level_uw,
            sum(gpu_mj) / nullif(sum(energy_mj), 0) AS level_gpu_share,
            max(micro_gpus) AS gpus
        FROM levelled
        GROUP BY ALL
    )
    GROUP BY ALL
),

weighed AS (
    SELECT
        *,
        level = if(has_job_row, 1, min(level) OVER (PARTITION BY cell, run_id, step_id)) AS wins,
        (high - low) * greatest(if(finest_level > level, finest_uw, power_uw) // 1000, 1) AS weight
    FROM levelled JOIN finest USING (cell, run_id)
),

shaped AS (
    SELECT
        *,
        sum(weight) OVER (PARTITION BY span ORDER BY low)::BIGINT AS upto,
        sum(weight) OVER (PARTITION BY span)::BIGINT AS whole
    FROM weighed
),

amounts AS (
    SELECT *, portion(energy_mj, upto - weight, upto, whole) AS amount_mj FROM shaped WHERE wins
)

SELECT
    cell, run_id,
    sum(amount_mj)::BIGINT AS ear_mj,
    -- The job's row has no GPU figures, so it borrows their share from the rows under it.
    sum(coalesce(portion(gpu_mj, upto - weight, upto, whole), (amount_mj * finest_gpu_share)::BIGINT))::BIGINT
        AS ear_gpu_mj,
    max(ear_gpus) AS ear_gpus
FROM amounts
GROUP BY ALL;
