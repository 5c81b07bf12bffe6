"""Generated photos in CDDM's layout: 256 pixels a side and about 15 kB, as most of CDDM's are. No two are alike."""

import random
from pathlib import Path

from PIL import Image

LABELS = [
    tuple(line.split(","))
    for line in (Path(__file__).parent.parent / "assets/cddm-classes.txt").read_text("utf-8").splitlines()
    if line and not line.startswith("#")
]


def make_photos(folder: Path, count: int, size: tuple[int, int] = (256, 256), classes: int = len(LABELS)) -> Path:
    """Fill `folder`, keeping the photos that an earlier call made."""
    for number in range(count):
        path = folder / ",".join(LABELS[number % classes]) / f"{number}.jpg"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            blotches = Image.frombytes("RGB", (32, 32), random.Random(number).randbytes(32 * 32 * 3))
            blotches.resize(size, Image.Resampling.BILINEAR).save(path, quality=75)
    return folder
