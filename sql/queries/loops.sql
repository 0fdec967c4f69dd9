-- Adds EAR's loops for the picked runs to `lines`. Each describes the time since the one before it.
INSERT INTO lines BY NAME
SELECT
    loop.*,
    coalesce(app.name, run.name) AS application,
    coalesce(
        (epoch_ms(sampled_at) - coalesce(lag(epoch_ms(sampled_at)) OVER in_turn, epoch_ms(app.started_at))) / 1000,
        elapsed_s - coalesce(lag(elapsed_s) OVER in_turn, 0)
    ) AS duration_s,
    (run_id, step_id, app_id, concat(node, ' ', sampled_at, ' ', elapsed_s)) AS line
FROM loop_signatures AS loop
JOIN (SELECT run_id, name, steps FROM picked) AS run USING (run_id)
LEFT JOIN (SELECT run_id, step_id, app_id, min(name) AS name, min(started_at) AS started_at FROM app_signatures GROUP BY ALL) AS app
    USING (run_id, step_id, app_id)
WHERE steps IS NULL OR list_contains(steps, step_id)
WINDOW in_turn AS (PARTITION BY run_id, step_id, app_id, node ORDER BY sampled_at, elapsed_s);
