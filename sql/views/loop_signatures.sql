-- EAR's figures for each slice of an application's run, about every 10 s, on each node.
WITH records AS (
    SELECT * EXCLUDE (ingest_id, job_key), epoch_ms(sampled_at) AS at_ms FROM stored.loop_signatures
),

keyed AS (
    SELECT *, coalesce(epoch_ms(sampled_at), 1000 * elapsed_s) AS stamp FROM with_runs(records, stored.runs)
)

SELECT
    run_id, cluster, job_id, step_id, app_id, node,
    max(COLUMNS(* EXCLUDE (run_id, cluster, job_id, step_id, app_id, node, stamp)))
FROM keyed
GROUP BY run_id, cluster, job_id, step_id, app_id, node, stamp
