-- A row for each input that the store holds.
FROM stored.ingests
