-- How does each application fare under each of EAR's policies?
SELECT
    name AS application, policy,
    round(avg(duration_s)) AS duration_s,
    round(avg(power_w)) AS node_w,
    round(avg(cpu_freq_mhz)) AS cpu_mhz,
    round(avg(cpi), 2) AS cpi
FROM app_signatures
WHERE has_counters
GROUP BY ALL
ORDER BY application, policy
