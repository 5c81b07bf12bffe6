"""Generated photos in CDDM's layout: 256 pixels a side and about 15 kB, as most of CDDM's are. No two are alike."""

import random
from pathlib import Path

from PIL import Image

LABELS = [
    tuple(line.split(","))
    for line in (Path(__file__).parent.parent / "assets/cddm-classes.txt").read_text("utf-8").splitlines()
    if line and not line.startswith("#")
]


def _blotches(seed: int) -> Image.Image:
    return Image.frombytes("RGB", (32, 32), random.Random(seed).randbytes(32 * 32 * 3))


def make_photos(folder: Path, count: int, size: tuple[int, int] = (256, 256), classes: int = len(LABELS)) -> Path:
    """Fill `folder`, keeping the photos that an earlier call made."""
    for number in range(count):
        path = folder / ",".join(LABELS[number % classes]) / f"{number}.jpg"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            _blotches(number).resize(size, Image.Resampling.BILINEAR).save(path, quality=75)
    return folder


def make_classes(folder: Path, count: int, classes: int) -> Path:
    """Like `make_photos`, in folders called `Class 0`, `Class 1` and so on."""
    for number in range(count):
        (home := folder / f"Class {number % classes}").mkdir(parents=True, exist_ok=True)
        _blotches(number).resize((256, 256), Image.Resampling.BILINEAR).save(home / f"{number}.jpg", quality=75)
    return folder


def make_giants(folder: Path, count: int) -> Path:
    """PNGs of 100 megapixels with an alpha channel, the costliest kind to decode."""
    for number in range(count):
        if not (path := folder / ",".join(LABELS[number % 2]) / f"{number}.png").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            _blotches(number).convert("RGBA").resize((10_000, 10_000), Image.Resampling.NEAREST).save(path)
    return folder
