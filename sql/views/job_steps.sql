-- A row for each step that the scheduler recorded. Steps overlap each other and their job: never add them.
WITH records AS NOT MATERIALIZED (
    SELECT * EXCLUDE (ingest_id, job_key), NULL::VARCHAR AS node, middle_ms(started_at, ended_at) AS at_ms
    FROM stored.step_records
),

ranked AS (
    SELECT * EXCLUDE (node), row_number() OVER (
        PARTITION BY run_id, step_id ORDER BY progress(state, started_at, ended_at), duration_s NULLS FIRST, step
    ) AS rank
    FROM with_runs(records, stored.runs) AS step
)

SELECT run_id, cluster, job_id, step_id, arg_max(COLUMNS(* EXCLUDE (run_id, cluster, job_id, step_id, rank)), rank)
FROM ranked
GROUP BY run_id, cluster, job_id, step_id
