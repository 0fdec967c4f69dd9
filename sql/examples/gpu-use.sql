-- How busy is each GPU, sample by sample?
SELECT node, gpu, round(avg(util_pct)) AS util_pct, round(avg(power_w)) AS mean_w, max(power_w) AS peak_w
FROM gpu_samples
GROUP BY ALL
ORDER BY node, gpu
