-- The GPUs measured in each cell, each once, with the runs that are bound to them.
CREATE OR REPLACE TABLE devices AS
WITH logged AS (
    -- Of several logs of one GPU, the best is a counter, and then the node's own log.
    SELECT
        cell, span, gpu, gpu_uuid, job_id, piece_mj,
        (is_counter, job_id IS NULL, piece_mj, gpu, gpu_uuid, job_id) AS merit,
        hash(cluster, job_id, gpu_uuid IS NULL, is_counter) AS style
    FROM pieces JOIN spans USING (span, kind)
    WHERE kind = 'gpu'
),

mixed AS (
    FROM logged SEMI JOIN (SELECT cell FROM logged GROUP BY cell HAVING min(style) <> max(style)) USING (cell)
),

-- Each job may see its own first GPU as 0, so without UUIDs the logs of two jobs are of two GPUs.
matched AS (
    SELECT this.cell, this.span, arg_max(other.span, other.merit) AS best
    FROM mixed AS this JOIN mixed AS other USING (cell)
    WHERE coalesce(
        this.gpu_uuid = other.gpu_uuid, this.gpu = other.gpu AND coalesce(this.job_id = other.job_id, true)
    )
    GROUP BY ALL
),

holders AS (
    SELECT cell, run_id, unnest([job_id, nullif(job_id_raw, job_id)]) AS job_id
    FROM pieces JOIN spans USING (span, kind, run_id)
    WHERE kind = 'allocation' AND cell IN (SELECT cell FROM logged WHERE job_id IS NOT NULL)
)

SELECT
    cell,
    arg_max(piece_mj, merit) AS device_mj,
    list(DISTINCT run_id) FILTER (run_id IS NOT NULL) AS run_ids
FROM logged
LEFT JOIN matched USING (cell, span)
LEFT JOIN holders USING (cell, job_id)
GROUP BY cell, coalesce(best, span);

CREATE OR REPLACE TABLE bindings AS
SELECT
    cell, run_id,
    sum(1000000 // sharers)::BIGINT AS bound_gpus,
    sum(1000000 * device_mj // sharers) / 1e6 AS bound_mj
FROM (SELECT cell, device_mj, len(run_ids) AS sharers, unnest(run_ids) AS run_id FROM devices)
GROUP BY ALL;

-- What the meters saw in each cell. GPUs that are bound to no run form its pool.
CREATE OR REPLACE TABLE sensed AS
WITH hosts AS (
    SELECT
        cell,
        arg_max(piece_mj, (is_counter, piece_mj)) FILTER (kind = 'node') AS node_mj,
        max(piece_mj) FILTER (kind = 'cpu') AS cpu_mj,
        any_value(slice) AS slice,
        min(cluster) AS cluster
    FROM pieces JOIN spans USING (span, kind)
    WHERE kind IN ('node', 'cpu', 'gpu')
    GROUP BY cell
),

gpus AS (
    SELECT
        cell,
        sum(device_mj)::BIGINT AS gpus_mj,
        sum(if(run_ids IS NULL, device_mj, 0))::BIGINT AS pool_mj,
        sum(if(run_ids IS NULL, 1000000, 0))::BIGINT AS pool_gpus
    FROM devices
    GROUP BY cell
)

FROM hosts LEFT JOIN gpus USING (cell);
