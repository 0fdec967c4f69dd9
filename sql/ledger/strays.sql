-- The logs that name their job but no host, and are not on the node that they belong to. A job's logs take its
-- nodes in turn, the first being where its script runs; while those are unknown, each keeps a host of its own.
WITH logs AS (
    SELECT
        ingest_id, cluster, job_id, logged_on,
        job_id AS given_id,
        node_names[1] AS placed_on,
        NULL::VARCHAR AS node,
        middle_ms(started_at, ended_at) AS at_ms
    FROM stored.job_records
    WHERE logged_on IS NOT NULL AND epoch_ms(started_at) >= $horizon_ms
),

placed AS (
    SELECT
        ingest_id, given_id, placed_on, run_id,
        dense_rank() OVER (PARTITION BY run_id ORDER BY logged_on) - 1 AS turn,
        coalesce(node_names[1 + turn % len(node_names)], logged_on) AS home
    FROM with_runs(logs, new_runs) JOIN (SELECT run_id, node_names FROM new_runs) USING (run_id)
)

SELECT ingest_id, given_id, arg_min(home, run_id) AS target
FROM placed
GROUP BY ALL
HAVING min(placed_on) <> target OR max(placed_on) <> target
