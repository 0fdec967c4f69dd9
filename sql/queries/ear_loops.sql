-- The loops and slices of `lines`. Where a slice has only a share of some GPUs, that takes the first slot.
CREATE OR REPLACE TABLE ear_rows AS
SELECT
    lines.* EXCLUDE (job_id) REPLACE (coalesce(iteration_s, lines.duration_s) AS iteration_s),
    run.job_id,
    coalesce(gpu_readings, cast_to_type([{gpu: 0, power_w: gpu_power_w}], gpu_readings)) AS all_gpus,
    [list_filter(all_gpus, lambda gpu: gpu.gpu = slot)[1] FOR slot IN range(8)] AS slots
FROM lines JOIN picked AS run USING (run_id)
ORDER BY job_key DESC, run.job_id, from_ms, try_cast(step_id AS BIGINT) DESC, sampled_at, elapsed_s, app_id, node;
