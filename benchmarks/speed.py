"""Measure the speeds in docs/performance.md. Run it on an idle machine: about half an hour.

python benchmarks/speed.py
"""

import subprocess
import sys
from pathlib import Path

for script in ("update", "collection", "twins", "throughput", "wall_clock"):
    print(f"\n## {script}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py")], check=True)
