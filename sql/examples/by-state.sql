-- How much energy went into runs that failed, timed out or were cancelled?
SELECT
    state,
    count(*) AS runs,
    round(sum(energy_j) / 3.6e6, 1) AS kwh,
    round(100 * sum(energy_j) / sum(sum(energy_j)) OVER (), 1) AS share_pct
FROM jobs JOIN job_energy USING (run_id)
GROUP BY state
ORDER BY kwh DESC
