"""Runs a command and prints its wall seconds, CPU seconds and peak bytes.

A child's peak memory starts at its parent's, so the parent has to be a process as small as this one.
"""

import resource
import subprocess
import sys
import time

started_s = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
wall_s = time.perf_counter() - started_s
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status)
