"""Damage bundles at random, with bounds checks on. Each must be refused, or else work in every method.

NUMBA_BOUNDSCHECK=1 python -m benchmarks.fuzzing [CASES [FIRST_SEED]]
"""

import sys
import traceback
from collections import Counter

import numba

from tests.support.bundles import damaged_bundle, is_accepted


def main(n_cases: int = 20_000, first_seed: int = 0) -> None:
    if not numba.config.BOUNDSCHECK:
        print("Bounds checks are off, so a stray read may go unseen. Set NUMBA_BOUNDSCHECK=1.")
    outcomes, faults = Counter[str](), Counter[str]()
    for seed in range(first_seed, first_seed + n_cases):
        try:
            outcomes["accepted" if is_accepted(damaged_bundle(seed)) else "refused"] += 1
        except Exception as error:
            frame = [each for each in traceback.extract_tb(error.__traceback__) if "woodlot" in each.filename][-1]
            place = f"{type(error).__name__} at {frame.filename.rpartition('woodlot/')[2]}:{frame.lineno}"
            if not faults[place]:
                print(f"Seed {seed}: {place}: {str(error)[:100]!r}")
            faults[place] += 1
    print(f"{n_cases:,} bundles: {dict(outcomes)}, {faults.total()} faults")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
