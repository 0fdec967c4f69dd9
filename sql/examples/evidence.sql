-- What do the figures rest on, and how much is estimated?
SELECT evidence, method, component, round(sum(energy_j) / 3.6e6, 1) AS kwh
FROM energy_ledger
GROUP BY ALL
ORDER BY kwh DESC
