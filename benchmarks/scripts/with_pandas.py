"""An nvidia-smi log to sorted Parquet, as one would write it in pandas."""

import sys

import pandas as pd

log = pd.read_csv(sys.argv[1], skipinitialspace=True)
log["timestamp"] = pd.to_datetime(log["timestamp"], format="%Y/%m/%d %H:%M:%S.%f")
for name in log.columns:
    if name.endswith("]"):
        unit = name.partition("[")[2].removesuffix("]")
        log[name] = log[name].str.removesuffix(f" {unit}").astype(float)
log.sort_values(["index", "timestamp"]).to_parquet(sys.argv[2], compression="zstd", index=False)
