"""Runs the speed benchmarks, each in a process of its own: all of them, or those named."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version

BENCHMARKS = ("hot_path", "daemon", "methods", "files", "instruments", "simulator", "fitting", "window", "kills")
PEERS = ("numpy", "scipy", "numba", "lumicks.pylake", "deerlab", "lmfit")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
print(", ".join(f"{name} {version(name)}" for name in PEERS))
failed = []
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=os.environ | ONE_THREAD).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
