-- Keeps the lines of the steps that were asked for, and returns those that no run of their job has.
DELETE FROM lines USING picked WHERE lines.run_id = picked.run_id AND NOT list_contains(steps, step_id);

SELECT job_id || '.' || unnest(steps) FROM picked
EXCEPT
SELECT picked.job_id || '.' || step_id FROM lines JOIN picked USING (run_id);
