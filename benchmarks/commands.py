"""Each command from a shell, on a small and a large project: python benchmarks/commands.py"""

import subprocess
import tempfile
import time
from pathlib import Path

from sedal_core import Benchmark

COMMANDS = (
    ("--help", "--help"),
    ("init, embedding", "init p train --labels train.tsv --complete"),
    ("init, nothing new", "init p train"),
    ("detect, training", "detect p --out events.tsv"),
    ("detect, trained", "detect p --out events.tsv"),
    ("detect, one new file", "detect p test/test_0000.wav --out events.tsv"),
    ("export", "export p --out labels.tsv"),
)

for size in (0.1, 1):
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark.named("synthetic", size=size)
        for split in ("train", "test"):
            benchmark.mix(split, Path(folder), Path())
        print(f"\n{benchmark.recordings[0] * benchmark.duration / 60:.0f} min of audio")
        for title, command in COMMANDS:
            start = time.perf_counter()
            subprocess.run(["sedal", *command.split()], cwd=folder, check=True, capture_output=True)
            print(f"| {title} | {time.perf_counter() - start:.2f} s |", flush=True)
