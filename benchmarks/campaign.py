"""Time each round of System 5 on the 5 h pool of ``rare``, up to 10 %, once it is embedded."""

import resource
import sys
import time
from itertools import pairwise

from sedal_core import simulate
from sedal_core.study.profiles import Profile

start = time.perf_counter()
task = Profile.named("standard").task(progress=True)
opened = time.perf_counter()
# With a test at every round, the time between two tests holds a whole round: predict the pool,
# select, train, and detect on the test set besides.
stamps = [time.perf_counter() for _ in simulate(task, "system5", [i / 2 for i in range(1, 21)])]
rounds = [after - before for before, after in pairwise(stamps)]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
    1e9 if sys.platform == "darwin" else 1e6
)
print(f"Opening the cache: {opened - start:.1f} s. The run: {stamps[-1] - opened:.0f} s.")
print(f"A round: {min(rounds):.1f} to {max(rounds):.1f} s. Peak memory: {peak:.2f} GB.")
