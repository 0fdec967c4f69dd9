-- Marks where the claims that were removed and inserted change the ledger.
INSERT INTO dirty
SELECT place, min(from_ms), max(to_ms) FROM claims_inserted ANTI JOIN claims_removed USING (run_id) GROUP BY place;

-- A running job that has only gone on running changes nothing before its old end.
INSERT INTO dirty
WITH changes AS (
    SELECT * EXCLUDE (filename, file_row_number) FROM claims_removed
    UNION ALL
    FROM claims_inserted SEMI JOIN claims_removed USING (run_id)
)

SELECT place, if(count(*) = 2 AND energy_mj IS NULL, min(to_ms), from_ms), max(to_ms)
FROM (SELECT place, from_ms, to_ms, energy_mj, struct_pack(*COLUMNS(* EXCLUDE (to_ms))) AS claim FROM changes)
GROUP BY place, from_ms, energy_mj, claim;
