-- Which nodes spend the most energy outside any job?
SELECT
    node,
    round(sum(energy_j) FILTER (run_id IS NULL) / 3.6e6, 1) AS no_job_kwh,
    round(100 * sum(energy_j) FILTER (run_id IS NULL) / sum(energy_j), 1) AS no_job_pct
FROM energy_ledger
GROUP BY node
ORDER BY no_job_kwh DESC
