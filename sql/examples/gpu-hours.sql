-- How many GPU-hours did each user hold, and what did a GPU draw for them?
SELECT
    user_name,
    round(sum(gpus * duration_s) / 3600) AS gpu_hours,
    round(sum(gpu_energy_j) / sum(gpus * duration_s)) AS w_per_gpu
FROM jobs JOIN job_energy USING (run_id)
WHERE gpus > 0 AND gpu_energy_j IS NOT NULL
GROUP BY user_name
ORDER BY gpu_hours DESC
