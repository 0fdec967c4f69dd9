-- EAR's figures for each application on each node. The sb row covers the others: never add them.
WITH records AS (
    SELECT * EXCLUDE (ingest_id, job_key), middle_ms(started_at, ended_at) AS at_ms FROM stored.app_signatures
),

ranked AS (
    SELECT *, row_number() OVER (
        PARTITION BY run_id, step_id, app_id, node, name ORDER BY has_counters NULLS FIRST, duration_s, app
    ) AS rank
    FROM with_runs(records, stored.runs) AS app
)

SELECT
    run_id, cluster, job_id, step_id, app_id, node, name,
    arg_max(COLUMNS(* EXCLUDE (run_id, cluster, job_id, step_id, app_id, node, name, rank)), rank)
FROM ranked
GROUP BY run_id, cluster, job_id, step_id, app_id, node, name
