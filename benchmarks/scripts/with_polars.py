"""An nvidia-smi log to sorted Parquet, as one would write it in Polars."""

import sys

import polars as pl

(
    pl.scan_csv(sys.argv[1], infer_schema=False)
    .select(
        pl.col("timestamp").str.to_datetime("%Y/%m/%d %H:%M:%S%.3f"),
        pl.exclude("timestamp").str.strip_chars(" W%MiBHz").cast(pl.Float64),
    )
    .sort(" index", "timestamp")
    .sink_parquet(sys.argv[2], compression="zstd")
)
