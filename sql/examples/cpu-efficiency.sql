-- Which CPU runs used much energy and under half of their cores' time?
SELECT
    jobs.job_id, user_name, cpus,
    round(100 * cpu_time_s / (cpus * duration_s)) AS cpu_pct,
    round(energy_j / 3.6e6, 1) AS kwh
FROM jobs JOIN job_energy USING (run_id)
WHERE coalesce(gpus, 0) = 0 AND cpu_time_s < cpus * duration_s / 2
ORDER BY energy_j DESC
LIMIT 20
