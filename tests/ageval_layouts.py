"""Tiny datasets of made-up photos, laid out as AgEval's 12 publishers ship theirs."""

import openpyxl
from loopback import numbered_photo
from PIL import Image

from vida_panda.study.settings import load_settings

OUTER = {  # the folders that a user might strip
    "durum-wheat": "Durum_Wheat_Dataset/Dataset2-Durum Wheat Video Images",
    "soybean-seeds": "Soybean Seeds",
    "mango-leaf": "",
    "bean-leaf-lesions": "train",
    "soybean-diseases": "Training Samples",
    "dangerous-insects": "farm_insects",
    "deepweeds": "",
    "yellow-rust-19": "YELLOW-RUST-19/YELLOW-RUST-19",
    "fusarium-22": "FUSARIUM-22/dataset_raw",
    "idc": "",
    "insectcount": "",
    "leaf-disease-segmentation": "leaf_disease_segmentation/orig_data",
}
FOLDERS = {  # in the order of the task's classes, where they differ from the class names
    "durum-wheat": [
        "3-Images from Foreign Matters",
        "2-Images from Starchy Durum Wheat",
        "1-Images from Vitreous Durum Wheat",
    ],
    "soybean-seeds": [f"{name} soybeans" for name in ("Broken", "Immature", "Intact", "Skin-damaged", "Spotted")],
    "bean-leaf-lesions": ["angular_leaf_spot", "bean_rust", "healthy"],
    "soybean-diseases": list("012345678"),
    "yellow-rust-19": ["MR", "MS", "MRMS", "0", "R", "S"],
    "fusarium-22": ["1(HR)", "9(HS)", "5(MR)", "3(R)", "7(S)"],
}
DECOYS = {  # photos that the task must not use
    "durum-wheat": "Durum_Wheat_Dataset/Dataset1-Durum Wheat Video/x.jpg",
    "bean-leaf-lesions": "val/healthy/x.jpg",
    "yellow-rust-19": "RAW/RAW/MR/x.jpg",
    "fusarium-22": "FUSARIUM-22/dataset_augmented/3(R)/x.jpg",
    "insectcount": "images/no-label.jpg",
    "leaf-disease-segmentation": "leaf_disease_segmentation/aug_data/train_images/x.jpg",
}


def build(slug, root, first=0):
    """Writes the dataset, and returns each photo's path and label by its number."""
    classes, base, truth, rows = load_settings({}).tasks[slug].classes, root / OUTER[slug], {}, []
    for index in range(max(10, len(classes))):
        number, name = first + index, f"{90000 + first + index}"
        label = classes[index % len(classes)] if classes else None
        if slug == "deepweeds":
            path = base / f"images/{name}.jpg"
            rows.append(f"{name}.jpg,{index},{label}\n")
        elif slug == "idc":
            path = base / f"images/{name}-p.jpg"
            rows.append([int(name), int(label) + 0.5 * (index % 2)])
        elif slug == "insectcount":
            path, label = base / f"images/{name}.jpg", str(index)
            (base / "labels").mkdir(parents=True, exist_ok=True)
            (base / f"labels/{name}.txt").write_text("0 .5 .5 .1 .1\n" * index)
        elif slug == "leaf-disease-segmentation":
            path, label = base / f"train_images/{name}.jpg", str(5 * index)
            (base / "train_masks").mkdir(parents=True, exist_ok=True)
            mask = Image.new("RGB" if index % 2 else "L", (20, 20))
            mask.paste((128, 0, 0) if index % 2 else 38, (0, 0, 20, index))
            mask.save(base / f"train_masks/{name}.png")
        else:
            folder = FOLDERS.get(slug, classes)[index % len(classes)].replace("Honey Bees", "Honey Bees (Killer Bees)")
            path = base / folder / f"{name}{'.TIF' if slug == 'durum-wheat' else '.jpg'}"
        truth[number] = (numbered_photo(path, number), label)
    if slug in DECOYS:
        numbered_photo(root / DECOYS[slug], 4095)
    (base / ".DS_Store").write_text("")
    if slug == "deepweeds":
        (base / "labels").mkdir()
        (base / "labels/labels.csv").write_text("Filename,Label,Species\n" + "".join(rows))
    if slug == "idc":
        numbered_photo(base / "images/2-p.jpg", 4095)
        book = openpyxl.Workbook()
        for row in [["Plot#", "Field Visual rating"], *rows, [1, 3], [2, "dead"]]:
            book.active.append(row)
        book.save(base / "class_label.xlsx")
    return truth
