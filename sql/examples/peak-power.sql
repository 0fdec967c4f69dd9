-- In which quarter hours did the metered nodes draw the most?
SELECT time_bucket(INTERVAL 15 MINUTE, started_at) AS quarter, round(sum(energy_j) / 900 / 1000, 2) AS kw
FROM energy_ledger
WHERE evidence = 'meter'
GROUP BY quarter
ORDER BY kw DESC
LIMIT 10
