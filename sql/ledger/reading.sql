-- All that must be read to charge `writing`.
CREATE OR REPLACE TABLE reading AS
WITH spans AS (
    FROM writing UNION ALL FROM reached
)

FROM hull(spans);
