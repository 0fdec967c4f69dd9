-- Which jobs ran more than once, and what did the unfinished runs use?
SELECT jobs.job_id, count(*) AS runs, round(sum(energy_j) FILTER (state <> 'COMPLETED') / 3.6e6, 2) AS lost_kwh
FROM jobs JOIN job_energy USING (run_id)
WHERE started_at IS NOT NULL
GROUP BY jobs.cluster, jobs.job_id
HAVING runs > 1
ORDER BY lost_kwh DESC
