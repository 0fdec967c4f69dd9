-- How long do jobs wait in each partition?
SELECT
    partition,
    count(*) AS runs,
    round(median(epoch(started_at - submitted_at)) / 60, 1) AS median_min,
    round(quantile_cont(epoch(started_at - submitted_at), 0.95) / 60, 1) AS p95_min
FROM jobs
WHERE started_at IS NOT NULL
GROUP BY partition
ORDER BY runs DESC
