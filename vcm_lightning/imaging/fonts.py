"""Names in any script, on pictures."""

from functools import cache
from pathlib import Path

from PIL import ImageFont


def lettering(text: str, size: int) -> tuple[str, ImageFont.FreeTypeFont]:
    """The text with a font that has its letters. Where none has, they are written as escapes."""
    text = text.encode(errors="backslashreplace").decode()
    path = _font_with(frozenset(letter for letter in text if not letter.isascii()))
    if path is None:
        return lettering(text.encode("ascii", "backslashreplace").decode(), size)
    return text, _font(path, size)


_font = cache(ImageFont.truetype)


@cache
def _font_with(letters: frozenset[str]) -> str | None:
    """Matplotlib's own, which has the European scripts, or else one of the system's."""
    import matplotlib

    usual = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
    if not letters or _has(usual, letters):
        return usual
    from matplotlib.font_manager import findSystemFonts

    return next((path for path in sorted(findSystemFonts()) if _has(path, letters)), None)


def _has(path: str, letters: frozenset[str]) -> bool:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except OSError, RuntimeError:  # Such as a font of bitmaps.
        return False
    return font.scalable and all(font.get_char_index(ord(letter)) for letter in letters)
