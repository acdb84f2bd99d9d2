"""Records what Pillow and torchvision make of a folder of images.

usage: generate.py               draws the images beside this script, and records them
       generate.py FOLDER FILE   records the images in FOLDER to FILE, an .npz

Arrays are named IMAGE:CASE, after the cases in preprocess_test.go.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torchvision import transforms as tf

Mode = tf.InterpolationMode
NORMALIZE = tf.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
# In none of these does Pillow 13 resize the height first, which earlier releases never do.
CASES = {
    "decode": [],
    "shorter side": [tf.Resize(11), tf.CenterCrop(10)],
    "bicubic": [tf.Resize((31, 9), Mode.BICUBIC)],
    "lanczos": [tf.Resize((19, 7), Mode.LANCZOS)],
    "padded": [tf.Resize((8, 8)), tf.CenterCrop((11, 13))],
    "grey": [tf.Grayscale(), tf.Resize((8, 8))],
    "torchvision": [tf.Resize(256), tf.CenterCrop(224), tf.ToTensor(), NORMALIZE],
}


def draw(folder: Path) -> None:
    coarse = np.random.default_rng(0).integers(0, 256, (4, 5, 4), dtype=np.uint8)
    rgba = Image.merge(
        "RGBA",
        [
            band.resize((23, 17), Image.Resampling.BICUBIC)
            for band in Image.fromarray(coarse).split()
        ],
    )
    rgb = rgba.convert("RGB")
    rgba.save(folder / "alpha.png")
    rgba.save(folder / "alpha.webp")
    rgba.convert("LA").save(folder / "grey-alpha.png")
    rgb.convert("P").save(folder / "palette.png")
    rgb.convert("CMYK").save(folder / "cmyk.jpg")
    for extension in ("jpg", "pgm", "tiff", "bmp"):
        rgb.convert("L").save(folder / f"grey.{extension}")
    for extension in ("jpg", "bmp", "gif", "ppm", "webp"):
        rgb.save(folder / f"plain.{extension}")
    rgb.save(folder / "lzw.tiff", compression="tiff_lzw")
    rgb.save(folder / "lossless.webp", lossless=True)
    rgb.save(folder / "progressive.jpg", progressive=True, subsampling="4:2:2")
    for orientation, extension in enumerate(["png", "webp", "png", "png", "jpg", "png", "tiff"], 2):
        exif = Image.Exif()
        exif[0x112] = orientation
        rgb.save(folder / f"turned{orientation}.{extension}", exif=exif)


def record(folder: Path, file: Path, cases: list[str]) -> None:
    arrays: dict[str, Any] = {}
    for path in sorted(folder.iterdir()):
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        for case in cases:
            last = [] if case == "torchvision" else [tf.PILToTensor()]
            arrays[f"{path.name}:{case}"] = tf.Compose(CASES[case] + last)(image)[None].numpy()
    np.savez_compressed(file, **arrays)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        record(Path(sys.argv[1]), Path(sys.argv[2]), list(CASES))
    else:
        images = Path(__file__).parent / "images"
        images.mkdir(exist_ok=True)
        draw(images)
        record(images, images.with_name("pillow.npz"), list(CASES)[:-1])  # the last is bulky
