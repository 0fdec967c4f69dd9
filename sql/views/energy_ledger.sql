-- Every joule, once: a row for each span of time, node, component and run (or none).
WITH parts AS (
    SELECT *, if(is_divided, 'host', 'node') AS component, host_method AS method, host_mj AS energy_mj
    FROM stored.charges WHERE host_mj IS NOT NULL
    UNION ALL
    SELECT * REPLACE (NULL AS bound, if(evidence = 'ear', 'ear', 'components') AS evidence), 'gpu', gpu_method, gpu_mj
    FROM stored.charges WHERE gpu_mj IS NOT NULL
    UNION ALL
    SELECT * REPLACE (NULL AS bound, 'estimate' AS evidence), 'gpu', 'estimated', gpu_estimate_mj
    FROM stored.charges WHERE gpu_estimate_mj IS NOT NULL
)

SELECT
    cluster, node, run_id, job_id, user_name, account, component, method, evidence, bound,
    dated(from_ms) AS started_at,
    dated(to_ms) AS ended_at,
    energy_mj / 1000 AS energy_j,
    energy_mj,
    method <> 'estimated' AS is_measured
FROM parts
