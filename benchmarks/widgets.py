"""The slowest answer of each explorer, in the kernel: `python widgets.py RUN...`. It prints the worst, in seconds.

Every control is worked three times over, and a move's time is its median.
"""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from explorers import EXPLORERS, moves


def times(widget: object) -> list[tuple[float, str]]:
    found, start = [], time.perf_counter()
    for control in moves(widget, most=8):
        found.append((time.perf_counter() - start, control))
        start = time.perf_counter()
    return found


if __name__ == "__main__":
    worst = 0.0
    for run in sys.argv[1:]:
        for name, explorer in EXPLORERS.items():
            widget = explorer(run)
            for _ in range(12 * hasattr(widget, "agreement")):
                widget._scores[1 + _ % 7].click()
            medians = [
                (statistics.median(t for t, _ in same), same[0][1])
                for same in zip(*(times(widget) for _ in range(3)), strict=False)
            ]
            seconds, control = max(medians, default=(0, ""))
            worst = max(worst, seconds)
            print(f"{Path(run).name:12}{name:12}{control:24}{seconds:.3f}")
    print(worst)
