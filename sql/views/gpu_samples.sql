-- Readings of GPUs, from logs and from EAR's loops. job_id is set where the input binds the GPU to a job.
FROM undating(stored.gpu_samples)
UNION ALL BY NAME
SELECT sampled_at, cluster, job_id, node, unnest(gpu_readings, recursive := true)
FROM loop_signatures
