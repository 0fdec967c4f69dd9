-- Adds EAR's loops for the picked runs to `lines`. Each describes the time since the one before it.
INSERT INTO lines BY NAME
WITH apps AS (
    SELECT run_id, step_id, app_id, min(name) AS name, min(started_at) AS started_at FROM app_signatures GROUP BY ALL
)

SELECT
    loop.*,
    coalesce(apps.name, run.name) AS name,
    coalesce(
        epoch(sampled_at - coalesce(lag(sampled_at) OVER in_turn, apps.started_at)),
        elapsed_s - coalesce(lag(elapsed_s) OVER in_turn, 0)
    ) AS duration_s,
    true AS is_ears,
    concat_ws(' ', node, sampled_at, elapsed_s) AS line
FROM loop_signatures AS loop
JOIN (SELECT run_id, name, steps FROM picked) AS run USING (run_id)
LEFT JOIN apps USING (run_id, step_id, app_id)
WHERE steps IS NULL OR list_contains(steps, step_id)
WINDOW in_turn AS (PARTITION BY run_id, step_id, app_id, node ORDER BY sampled_at, elapsed_s);
