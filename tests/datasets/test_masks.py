"""What mask files mean, through the reader that users see."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image

from vcm_lightning.datasets.segmentation import SegmentationFolders
from vcm_lightning.datasets.segmentation import masks as mask_files
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import read_image

BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)


@pytest.fixture(autouse=True, scope="module")
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def row(*pixels, dtype=np.uint8):
    return Image.fromarray(np.array([pixels], dtype))


def with_palette(image, *colours):
    image.putpalette([channel for colour in colours for channel in colour])
    return image


def write(root, *masks, suffix=".png", **options):
    for folder in ("images", "masks"):
        (root / folder).mkdir(exist_ok=True)
    for number, mask in enumerate(masks):
        Image.new("RGB", mask.size).save(root / "images" / f"{number}.png")
        mask.save(root / "masks" / f"{number}{suffix}", **options)
    return root


def read(root, **options):
    """The classes, and each mask's indices in one list."""
    listing = SegmentationFolders(**options).read(root)
    read_mask = pickle.loads(pickle.dumps(listing.read_mask))
    indices = [read_mask(sample.label.path) for sample in listing.samples]
    assert all(mask.dtype == np.int16 for mask in indices)
    return listing.classes, [mask.ravel().tolist() for mask in indices]


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(
    truths=st.lists(arrays(np.uint8, (2, 3), elements=st.integers(0, 3)), min_size=1, max_size=3),
    colours=st.lists(st.tuples(*[st.integers(0, 255)] * 3), min_size=4, max_size=4, unique=True),
    orders=st.lists(st.none() | st.permutations(range(4)), min_size=3, max_size=3),
)
def test_a_colour_is_one_class_however_files_store_it(tmp_path_factory, truths, colours, orders):
    masks = [
        with_palette(
            Image.fromarray(np.argsort(order).astype(np.uint8)[truth]), *(colours[i] for i in order)
        )
        if order
        else Image.fromarray(np.array(colours, np.uint8)[truth])
        for truth, order in zip(truths, orders, strict=False)
    ]
    classes = [f"{name} {r},{g},{b}" for name, (r, g, b) in zip("abcd", colours, strict=True)]
    found = read(write(tmp_path_factory.mktemp("data"), *masks), classes=classes)
    assert found == (tuple("abcd"), [truth.ravel().tolist() for truth in truths])


@pytest.mark.parametrize(
    "mask",
    [
        row(0, 1, 2, 255),
        row(0, 1, 2, 255, dtype=np.uint16),
        row(0, 1, 2, 255).convert("RGB"),
        row(0, 1, 2, 255).convert("LA"),
        with_palette(row(0, 1, 2, 255), WHITE, RED, GREEN, *[BLACK] * 253),
    ],
    ids=lambda mask: mask.mode,
)
def test_values_are_classes_and_255_is_ignored(tmp_path, mask):
    assert read(write(tmp_path, mask)) == (("0", "1", "2"), [[0, 1, 2, -1]])


def test_unnamed_colours_are_named_by_colour_in_a_fixed_order(tmp_path):
    write(tmp_path, row(RED, WHITE), row(GREEN, RED), row(0, 0))
    assert read(tmp_path) == (
        ("#000000", "#008000", "#800000", "#ffffff"),
        [[2, 3], [1, 2], [0, 0]],
    )
    assert read(tmp_path, ignore_label="128,0,0")[1] == [[-1, 2], [1, -1], [0, 0]]


def test_palettes_that_disagree_are_read_by_colour(tmp_path):
    write(tmp_path, with_palette(row(0, 1), RED, GREEN), with_palette(row(0, 1), GREEN, RED))
    assert read(tmp_path)[1] == [[1, 0], [0, 1]]


def test_a_grey_mask_optimised_into_a_palette_keeps_its_values(tmp_path):
    write(tmp_path, row(0, 1, 2), with_palette(row(0, 1), BLACK, (2, 2, 2)))
    assert read(tmp_path)[1] == [[0, 1, 2], [0, 2]]


@pytest.mark.parametrize(
    "mask",
    [row(0, 255), row(0, 255).convert("1"), row(BLACK, RED), row((*WHITE, 0), (*WHITE, 255))],
    ids=lambda mask: mask.mode,
)
def test_binary_masks(tmp_path, mask):
    assert read(write(tmp_path, mask)) == (("background", "foreground"), [[0, 1]])
    assert read(tmp_path, classes=["steel", "crack"]) == (("steel", "crack"), [[0, 1]])


@pytest.mark.parametrize(
    ("mask", "options", "classes", "indices"),
    [
        (row(0, 1, 9), {"ignore_label": 9}, "01", [0, 1, -1]),
        (row(0, 1, 2), {"ignore_label": 0}, "012", [-1, 1, 2]),
        (row(0, 255), {"classes": ["a", "b", "c"]}, "abc", [0, -1]),
        (row(0, 128, 255), {"classes": ["255 a", "0: b", "128,c"]}, "abc", [1, 2, 0]),
        (row(0, 1), {"classes": ["a #ff0000", "b #00ff00"]}, "ab", [0, 1]),
        (row(RED, GREEN), {"classes": ["0 128 0 a", "b (128, 0, 0)"]}, "ab", [1, 0]),
        (row(0, 5, 7), {"classes": ["0 void", "5 a", "7 b"], "ignore_label": 0}, "ab", [-1, 0, 1]),
    ],
)
def test_options(tmp_path, mask, options, classes, indices):
    assert read(write(tmp_path, mask), **options) == (tuple(classes), [indices])


@pytest.mark.parametrize(
    ("mask", "options", "message"),
    [
        (row(0, 2), {"classes": ["a", "b"]}, "value 2, which is not one of the 2 classes"),
        (row(0, 255), {"classes": ["a", "b"], "ignore_label": 7}, "value 255"),
        (row(0, 77), {}, "value 77.*ignore_label"),
        (row(0, 255), {}, "255 where .*0.png uses 1"),
        (row(*range(256)), {}, "smoothed"),
        (row(RED, GREEN), {}, "is in colour"),
        (row(RED, GREEN), {"classes": ["a", "b"]}, "the classes have no colours"),
        (row(RED), {"classes": ["a 0 0 0", "b 1 1 1"]}, "colour #800000, which is not"),
        (row(*[(n % 256, n // 256, 0) for n in range(2000)]), {}, "a picture"),
    ],
)
def test_a_wrong_label_names_its_file(tmp_path, mask, options, message):
    with pytest.raises(VcmError, match=rf"masks.1\.png: .*{message}"):
        read(write(tmp_path, row(0, 1), mask), **options)


def test_masks_of_one_class_are_refused(tmp_path):
    with pytest.raises(VcmError, match="fewer than two classes"):
        read(write(tmp_path, row(0, 255)), ignore_label=255)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(".jpg", {}), (".png", {"format": "JPEG"}), (".webp", {}), (".tif", {"compression": "jpeg"})],
)
def test_lossy_masks_are_refused(tmp_path, suffix, options):
    with pytest.raises(VcmError, match=rf"0\{suffix}: lossy"):
        read(write(tmp_path, row(0, 255), suffix=suffix, **options))


def test_lossless_webp_is_read(tmp_path):
    assert read(write(tmp_path, row(0, 1, 2), suffix=".webp", lossless=True))[1] == [[0, 1, 2]]


@pytest.mark.parametrize("value", [0.5, -1, np.nan])
def test_values_have_to_be_whole(tmp_path, value):
    with pytest.raises(VcmError, match=r"0\.tif: .*whole numbers"):
        read(write(tmp_path, row(0, value, dtype=np.float32), suffix=".tif"))


def test_a_truncated_mask_is_named(tmp_path):
    noise = np.random.default_rng(0).integers(0, 3, (64, 64), np.uint8)
    path = write(tmp_path, Image.fromarray(noise)) / "masks" / "0.png"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(VcmError, match=r"0\.png: cannot be read"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_turn_as_images_do(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.arange(6, dtype=np.uint8).reshape(2, 3))
    write(tmp_path, stored, suffix=suffix, exif=exif)
    listing = SegmentationFolders().read(tmp_path)
    mask = listing.samples[0].label
    assert mask.size == ((2, 3) if orientation > 4 else (3, 2))
    assert listing.read_mask(mask.path).tolist() == read_image(mask.path).tolist()


def test_the_digest_follows_the_indices(tmp_path):
    def digest(mask, **options):
        return SegmentationFolders(**options).read(write(tmp_path, mask)).samples[0].label.digest

    first = digest(row(0, 1, 2))
    assert first == digest(row(0, 1, 2), classes=["a", "b", "c"])
    assert first != digest(row(0, 1, 2), ignore_label=0)
    assert first != digest(row(0, 2, 1, 1))


def test_masks_are_surveyed_once(tmp_path, monkeypatch):
    first = SegmentationFolders().read(write(tmp_path, row(RED, GREEN)))
    monkeypatch.setattr(mask_files, "open_image", None)
    assert SegmentationFolders().read(tmp_path) == first


def test_a_label_that_appears_after_the_survey_is_an_error(tmp_path):
    listing = SegmentationFolders().read(write(tmp_path, row(0, 1)))
    with pytest.raises(VcmError, match=r"0\.png: has a label"):
        listing.read_mask(write(tmp_path, row(0, 5)) / "masks" / "0.png")
