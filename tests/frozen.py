"""The photos and the script behind `formats/1/hosted`, whose cache was filled by release 1cb9b27."""

from pathlib import Path

from loopback import numbered_photo
from scripted import LABELS

MISREAD = (
    "Crop Category: Corn\nDisease Category: Northern Corn Leaf Blight\nDiseased: Yes\nReasoning: Long.\nConfidence: 0.8"
)


def make_photos():
    """BMP files, whose bytes no version of Pillow changes."""
    for number in range(4):
        numbered_photo(Path("photos", ",".join(LABELS[number]), f"{number}.bmp"), number)
        numbered_photo(Path("others", ",".join(LABELS[number]), f"other-{number}.bmp"), 4 + number)
        numbered_photo(Path("scored", f"{number}.bmp"), number)
    for number, disease in enumerate(["Northern Leaf Blight", "Leaf Rust"]):
        numbered_photo(Path("maize", f"Corn,{disease}", f"maize-{number}.bmp"), number)


def maize_debater(request):
    """The release read agent one's Round 2 reply on photo 0 as Leaf Blight. All other replies are plain."""
    if (request.model, request.round, *request.photos) == ("one", 2, 0):
        return MISREAD
    return MISREAD.replace("Northern Corn Leaf Blight", "Leaf Rust")
