-- Which large runs were measured for less than nine tenths of their time?
SELECT
    jobs.job_id, node_list, started_at,
    round(coverage, 2) AS coverage,
    round(estimated_j / 3.6e6, 1) AS estimated_kwh
FROM jobs JOIN job_energy USING (run_id)
WHERE coverage < 0.9
ORDER BY estimated_j DESC
LIMIT 20
