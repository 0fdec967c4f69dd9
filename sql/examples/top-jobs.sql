-- Which twenty runs used the most energy?
SELECT jobs.job_id, user_name, name, nodes, round(energy_j / 3.6e6, 1) AS kwh, round(coverage, 2) AS coverage
FROM jobs JOIN job_energy USING (run_id)
ORDER BY energy_j DESC
LIMIT 20
