-- EAR's figures for each slice of an application's run, about every 10 s, on each node.
WITH records AS NOT MATERIALIZED (
    SELECT * EXCLUDE (ingest_id, job_key), epoch_ms(sampled_at) AS at_ms FROM stored.loop_signatures
),

keyed AS NOT MATERIALIZED (
    SELECT *, (run_id, step_id, app_id, node, coalesce(epoch_ms(sampled_at), 1000 * elapsed_s)) AS loop
    FROM with_runs(records, stored.runs)
),

-- The rows are wide and many, so only those that were given twice are merged.
repeated AS (
    SELECT loop FROM keyed GROUP BY loop HAVING count(*) > 1
)

SELECT * EXCLUDE (loop) FROM keyed ANTI JOIN repeated USING (loop)
UNION ALL
SELECT max(COLUMNS(* EXCLUDE (loop))) FROM keyed SEMI JOIN repeated USING (loop) GROUP BY loop
