"""Small detection data sets for tests."""

import numpy as np
from PIL import Image, ImageDraw


def write_blank(path, size=(40, 30)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size).save(path)


def write_voc(path, size, objects):
    """`objects` are (name, xmin, ymin, xmax, ymax) as VOC counts, then any more XML."""
    entries = "".join(
        f"  <object><name>{name}</name>{''.join(more)}<bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for name, left, top, right, bottom, *more in objects
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"<annotation>\n  <filename>{path.stem}</filename>\n"
        f"  <size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
        f"{entries}</annotation>\n",
        encoding="utf-8",
    )


def write_shapes(folder, count, size=(64, 48)):
    """VOC data of dark discs and bright squares on noisy grey. Every eighth image has neither."""
    random, (width, height) = np.random.default_rng(0), size
    (folder / "JPEGImages").mkdir(parents=True)
    for number in range(count):
        image = Image.fromarray(random.integers(118, 138, (height, width, 3), np.uint8))
        draw, objects = ImageDraw.Draw(image), []
        # A shape keeps to its half of the image, so that none hides another.
        for place, half in enumerate(random.permutation(2)[: random.integers(1, 3)]):
            if number % 8 == 7:
                break
            room = min(width // 2, height)
            side = int(random.integers(room // 2, room * 7 // 8 + 1))
            left = int(half * (width // 2) + random.integers(width // 2 - side + 1))
            top = int(random.integers(height - side + 1))
            name, paint, shade = (("disc", draw.ellipse, 20), ("square", draw.rectangle, 240))[
                (number + place) % 2
            ]
            paint((left, top, left + side - 1, top + side - 1), (shade,) * 3)
            objects.append((name, left + 1, top + 1, left + side, top + side))
        image.save(folder / "JPEGImages" / f"{number:04}.png")
        write_voc(folder / "Annotations" / f"{number:04}.xml", size, objects)
