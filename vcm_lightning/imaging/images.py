"""Image files to 8-bit pixels, by one rule for a whole data set."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from vcm_lightning.errors import VcmError, first_line

Pixels = NDArray[np.uint8]
"""Height × width for grey, height × width × 3 for RGB."""

Size = tuple[int, int]
"""Width and height."""

_FINITE = Meta(gt=-(2**32), lt=2**32)
Level = Annotated[int, _FINITE] | Annotated[float, _FINITE]
"""A pixel's value, as stored files may give it."""

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".j2k", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
    | {".tif", ".tiff", ".webp"}
)
# Naming the formats keeps Pillow from handing a file to another program, as it does with EPS.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "JPEG2000", "AVIF")
MAX_PIXELS = 170_000_000
_BAND_VALUES = 2**22
_MOST_CLIPPED = 0.1
_BIG_TIFF = b"II+\0", b"MM\0+"

# EXIF orientation: whether to transpose, then the steps along rows and columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True)
class Received:
    """An image file's content, for the functions that take a path."""

    content: bytes

    def open(self, mode: str) -> BytesIO:
        return BytesIO(self.content)

    def read_bytes(self) -> bytes:
        return self.content

    def __str__(self) -> str:
        return "the stream"


@dataclass(frozen=True)
class PixelRule:
    """How every image of a data set becomes 8-bit.

    Attributes:
        grey: Code one plane instead of RGB.
        white: The value of deeper images that stands for white, such as 4095 for 12 bits.
        black: The value that stands for black. Values beyond the two are clipped.
    """

    grey: bool = False
    white: Level | None = None
    black: Level = field(default=0, repr=False)  # Fingerprints of stored studies hold the repr.

    def __post_init__(self) -> None:
        if self.white is not None and self.white <= self.black:
            raise VcmError(f"white: {self.white} is not above black, {self.black}")

    @property
    def planes(self) -> int:
        return 1 if self.grey else 3

    def read(self, path: Path) -> Pixels:
        return self.apply(read_image(path))

    def check(self, image: NDArray) -> None:
        """Refuses a new image whose values are on another scale than the training images' were."""
        if self.white is None or (image.dtype == np.uint8 and not self.black):
            return
        inside = np.count_nonzero((self.black <= image) & (image <= self.white)) / image.size
        low, high = image.min(), image.max()
        dark = image.dtype.kind == "f" and 0 < high <= max(self.white / 128, self.white > 2)
        if dark or inside < 1 - _MOST_CLIPPED or np.isnan(high):
            raise VcmError(
                f"its values run from {low:g} to {high:g}, but those of the training images "
                f"ran from {self.black:g} to {self.white:g}"
            )

    def apply(self, image: NDArray) -> Pixels:
        if image.dtype != np.uint8:
            if self.white is None:
                raise VcmError("it is deeper than 8 bits, but the training images were not")
            span = self.white - self.black
            whole = isinstance(span, int) and span > 1  # Then `white` has a step of its own.
            black, scale = np.array(
                [self.black, 256 / (span + 1) if whole else 255.999 / span], "f4"
            )
            image = _in_bands(lambda band: _to_8_bits((band - black) * scale), image)
        if image.ndim == 3 and image.shape[2] in (2, 4):
            image = _in_bands(_over_white, image)
        return with_planes(image, self.planes)


def _to_8_bits(values: NDArray) -> Pixels:
    return values.clip(0, 255).astype(np.uint8)


def with_planes(image: Pixels, planes: int) -> Pixels:
    """The image as grey (1) or RGB (3)."""
    if (image.ndim == 2) == (planes == 1):
        return image
    return np.asarray(Image.fromarray(image).convert("L" if planes == 1 else "RGB"))


def resize(
    image: Pixels | Image.Image,
    size: tuple[int, int],
    kernel: Image.Resampling = Image.Resampling.BILINEAR,
) -> Pixels:
    """With antialiasing, to (width, height)."""
    if isinstance(image, np.ndarray):
        if size_of(image) == size:
            return image
        image = Image.fromarray(image)
    return np.asarray(image if image.size == size else image.resize(size, kernel))


def resize_labels(labels: NDArray, size: tuple[int, int]) -> NDArray:
    """Each pixel takes the nearest one's class, so no new classes appear."""
    if size_of(labels) == size:
        return labels
    mask = Image.fromarray(labels.astype(np.int32))
    return np.asarray(mask.resize(size, Image.Resampling.NEAREST))


def mirrored(image: Pixels) -> Pixels:
    """Left to right. NumPy copies RGB several times sooner plane by plane than pixel by pixel."""
    if image.ndim == 2:
        return image[:, ::-1]
    return np.stack([image[:, ::-1, plane] for plane in range(image.shape[2])], axis=2)


def size_of(image: NDArray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def image_file(image: NDArray, suffix: str = ".png") -> bytes:
    file = BytesIO()
    Image.fromarray(image).save(file, suffix[1:].upper())
    return file.getvalue()


@contextmanager
def open_image(path: Path | Received) -> Iterator[Image.Image]:
    """Opens a file; whatever goes wrong while it is open becomes an error that names it."""
    try:
        # Given a path, Pillow maps a raw TIFF into memory, and scrambles it if it is rotated.
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if _has_more_pages(image):
                raise VcmError(f"{path}: holds several pages or frames; save each as a file")
            yield image
    except UnidentifiedImageError as error:
        raise VcmError(f"{path}: not an image in {', '.join(FORMATS)}") from error
    except Image.DecompressionBombError as error:
        raise VcmError(f"{path}: larger than the limit of {MAX_PIXELS:,} pixels") from error
    except MemoryError:
        raise VcmError(f"{path}: does not fit in memory") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise VcmError(f"{path}: cannot be read ({reason})") from error


def _has_more_pages(image: Image.Image) -> bool:
    """A camera's JPEG file and a TIFF pyramid hold previews of one picture, which do not count."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if not isinstance(image, TiffImageFile):
        return True
    width = image.width
    image.seek(1)
    is_preview = (
        image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1 or 2 * image.width <= width + 1
    )
    image.seek(0)
    return not is_preview


def upright(values: NDArray, image: Image.Image) -> NDArray:
    """Applies the EXIF orientation of a loaded `image` to its `values`."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError:  # Viewers, too, pass over a block that makes no sense.
        return values
    if orientation not in _ORIENTATIONS:
        return values
    transpose, rows, columns = _ORIENTATIONS[orientation]
    return np.ascontiguousarray((values.swapaxes(0, 1) if transpose else values)[::rows, ::columns])


def read_image(path: Path | Received) -> NDArray:
    """The file's upright pixels at their own depth: grey or RGB, then alpha if there is any."""
    with open_image(path) as image:
        deep_colour = _is_deep_colour(image)
        # Pillow turns a TIFF upright while it loads, and forgets the tag.
        values = upright(_read_deep_colour(path, image), image) if deep_colour else None
        image.load()
        if values is None:
            values = upright(_values(image), image)
    if values.dtype != np.uint8 and not (values.min() >= 0 and np.isfinite(values.max())):
        raise VcmError(f"{path}: has negative or undefined values; save it as unsigned integers")
    return values


def _values(image: Image.Image) -> NDArray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    grey = image.mode in ("1", "L", "LA", "La")
    mode = ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _is_deep_colour(image: Image.Image) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if isinstance(image, TiffImageFile):
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    # A PNG's samples, or a PPM's top value. Pillow scales any other top value to 8 bits itself.
    return any(re.search(r";16B|\b65535\b", str(tile.args)) for tile in getattr(image, "tile", ()))


def _read_deep_colour(path: Path | Received, image: Image.Image) -> NDArray:
    """Pillow keeps only the high byte of these, which leaves 12-bit data with 16 levels."""
    import av

    content = path.read_bytes()
    # FFmpeg gives zeros for the first of these, without an error.
    tiled = ExifTags.Base.TileWidth in getattr(image, "tag_v2", ())
    if tiled or content[:4] in _BIG_TIFF:
        raise OSError("16-bit colour in a tiled TIFF or a BigTIFF; save it in strips, or as PNG")
    decoder: Any = av.CodecContext.create(str(image.format).lower(), "r")
    try:
        [frame] = decoder.decode(av.Packet(content))
    except av.FFmpegError as error:
        raise OSError(first_line(error)) from error
    values = frame.to_ndarray(format="rgba64le")
    if values[..., 3].min() == 65535:
        return values[..., :3]
    return _in_bands(_deep_over_white, values)


def _in_bands(convert: Callable[[NDArray], NDArray], image: NDArray) -> NDArray:
    """A few rows at a time: in wider types, the largest image would take gigabytes."""
    if image.size <= _BAND_VALUES:
        return convert(image)
    bands = np.array_split(image, image.size // _BAND_VALUES)
    return np.concatenate([convert(band) for band in bands])


def _deep_over_white(values: NDArray) -> NDArray:
    """Alpha always spans 16 bits, so it cannot go through the data set's rule with the colours."""
    alpha = values[..., 3:] / 65535
    return np.rint(values[..., :3] * alpha + 65535 * (1 - alpha)).astype(np.uint16)


def _over_white(image: Pixels) -> Pixels:
    """What a viewer shows, rather than the colours that transparency hides."""
    colour, alpha = image[..., :-1].astype(np.uint16), image[..., -1:].astype(np.uint16)
    flat = ((colour * alpha + 255 * (255 - alpha) + 127) // 255).astype(np.uint8)
    return flat[..., 0] if flat.shape[2] == 1 else flat
