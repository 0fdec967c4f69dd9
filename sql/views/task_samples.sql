-- Readings of a job's tasks, from Slurm's profiler.
SELECT * EXCLUDE (ingest_id) FROM stored.task_samples
