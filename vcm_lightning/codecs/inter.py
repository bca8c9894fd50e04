"""Video encoders with inter prediction, in 8-bit 4:2:0, as FFmpeg's options for them."""

import os
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

from vcm_lightning.codecs import vvenc
from vcm_lightning.codecs.base import Encoder, QualityScale
from vcm_lightning.codecs.x26x import Avc, Hevc, X26xCodec, library_version
from vcm_lightning.errors import VcmError

_CRFS = QualityScale("CRF", 1, 51, tested=(18, 27, 36, 44, 51), high=18, mixed=(18, 50))
_OF_64 = 23, 35, 46, 55, 63


class Limits(NamedTuple):
    """In frames that are sent. `delay` is the most that encoding and decoding may hold back."""

    key_interval: int
    delay: int | None
    kbps: float | None


class VideoEncoder(Encoder):
    """By default, the encoder as it comes.

    Args:
        preset: Its trade of speed against rate.
        psy: Keep its tuning for the human eye.
        even: Spend less on key frames and on what stays still, and so more on what moves.
    """

    suffix = ".mp4"
    title: ClassVar[str]
    stream: ClassVar[str]
    """FFmpeg's name for the standard, as `library` and `decoder` are for the programs."""
    library: ClassVar[str]
    decoder: ClassVar[str]
    presets: ClassVar[tuple[str, ...]]
    """Fastest first."""
    usual_preset: ClassVar[str] = "medium"
    real_time: ClassVar[dict[str, float]] = {}
    """Presets, slowest first, with the megapixels a second that one core surely codes."""
    tunings: ClassVar[dict[str, bool]] = {"psy": False, "even": True}
    """The settings that it has, as they tend to suit a network."""

    def __init__(
        self, preset: str | int | None = None, psy: bool = True, even: bool = False
    ) -> None:
        self.preset = self.usual_preset if preset is None else str(preset)
        self.psy, self.even = psy, even
        if self.preset not in self.presets:
            raise VcmError(f"preset: {self.name} takes {', '.join(self.presets)}, not {preset!r}")

    def settings(self) -> dict[str, Any]:
        usual = vars(type(self)())
        return {name: value for name, value in vars(self).items() if value != usual[name]}

    def options(self, quality: int, limits: Limits) -> dict[str, str]:
        options = {"preset": self.preset, "crf": str(quality), "g": str(limits.key_interval)}
        if limits.kbps:  # Over a buffer of one second.
            options |= dict.fromkeys(("maxrate", "bufsize"), str(round(1000 * limits.kbps)))
        own = ":".join(f"{name}={value}" for name, value in self.parameters(limits).items())
        return options | ({f"{self.library.removeprefix('lib')}-params": own} if own else {})

    @abstractmethod
    def parameters(self, limits: Limits) -> dict[str, Any]:
        """Those that FFmpeg passes on to the library."""

    @abstractmethod
    def delay(self, limits: Limits) -> int:
        """The most frames that go in after a frame before the decoder gives it out."""


class _X26x(VideoEncoder):
    scale, presets = _CRFS, X26xCodec.presets
    intra: ClassVar[type[X26xCodec]]
    delays: ClassVar[tuple[int, ...]]
    """Of each preset."""

    def delay(self, limits: Limits) -> int:
        own = self.delays[self.presets.index(self.preset)]
        return own if limits.delay is None else min(own, limits.delay)

    def is_hurried(self, limits: Limits) -> bool:
        return self.delay(limits) < self.delay(limits._replace(delay=None))

    def describe(self) -> str:
        return library_version(self.intra)


class X264(_X26x):
    name, title, stream, library, decoder = "avc", "H.264, High profile", "h264", "libx264", "h264"
    intra, delays = Avc, (0, 5, 12, 22, 32, 42, 52, 62, 62)
    real_time: ClassVar = {
        "veryslow": 2.5,
        "slow": 7,
        "medium": 11,
        "veryfast": 25,
        "ultrafast": 80,
    }

    def parameters(self, limits: Limits) -> dict[str, Any]:
        own: dict[str, Any] = {"force-cfr": 1}  # Else it waits for the next frame's time.
        own |= {} if self.psy else {"psy": 0, "aq-mode": 0, "chroma-qp-offset": -3}
        own |= {"qcomp": 0.8, "ipratio": 1} if self.even else {}
        if self.is_hurried(limits):
            frames = self.delay(limits)
            reordered = (frames >= 2) + (frames >= 5)  # What the decoder holds back.
            ahead = frames - reordered
            own |= {"rc-lookahead": ahead, "bframes": min(3, ahead) * bool(reordered)}
            # The slower search for B-frames looks further ahead than it is told to.
            own |= {"b-pyramid": "normal" if reordered == 2 else "none", "b-adapt": 1}
        return own


class X265(_X26x):
    name, title, stream, library, decoder = "hevc", "H.265, Main profile", "hevc", "libx265", "hevc"
    intra, delays = Hevc, (13, 18, 24, 24, 24, 29, 39, 70, 70)
    real_time: ClassVar = {"slow": 1, "medium": 3, "ultrafast": 10}

    def parameters(self, limits: Limits) -> dict[str, Any]:
        own: dict[str, Any] = {"log-level": "error", "info": 0, "open-gop": 0}
        own |= {"pools": "none", "frame-threads": 1, "wpp": 0}  # Threads change the bytes.
        own |= {} if self.psy else {"psy-rd": 0, "psy-rdoq": 0, "aq-mode": 0}
        own |= {"qcomp": 0.8, "ipratio": 1} if self.even else {}
        if self.is_hurried(limits):
            frames = self.delay(limits)
            own["bframes"] = 3 * (frames >= 12)
            own["rc-lookahead"] = max(0, frames - (8 if own["bframes"] else 3))
            own |= {} if own["rc-lookahead"] else {"cutree": 0, "scenecut": 0, "b-adapt": 0}
        return own


class SvtAv1(VideoEncoder):
    name, title, stream = "av1", "AV1, Main profile", "av1"
    library, decoder = "libsvtav1", "libdav1d"
    scale = QualityScale("CRF", 1, 63, tested=_OF_64, high=23, mixed=(23, 63))
    presets, usual_preset = tuple(map(str, range(12, -1, -1))), "8"
    real_time: ClassVar = {"4": 0.7, "6": 2, "8": 5, "10": 12}
    tunings: ClassVar = {}
    _DELAY = 80

    def options(self, quality: int, limits: Limits) -> dict[str, str]:
        if limits.kbps and not self.delay(limits):
            raise VcmError("max_kbps: SVT-AV1 cannot cap the rate at so short a --max_delay")
        return super().options(quality, limits)

    def parameters(self, limits: Limits) -> dict[str, Any]:
        return {"lp": 1} | ({} if self.delay(limits) else {"pred-struct": 1})

    def delay(self, limits: Limits) -> int:
        return self._DELAY * (limits.delay is None or limits.delay >= self._DELAY)

    def describe(self) -> str:
        import av

        os.environ.setdefault("SVT_LOG", "1")  # Errors only.
        return f"SVT-AV1 (PyAV {av.__version__})"


class VvencVideo(VideoEncoder):
    """PyAV lacks it, so it runs in the ffmpeg program."""

    name, title, stream, library, decoder = (
        "vvc",
        "H.266, Main 10 at 8 bits",
        "vvc",
        "libvvenc",
        "vvc",
    )
    scale = QualityScale("QP", 0, 63, tested=(18, 27, 36, 44, 52), high=18, mixed=(18, 58))
    presets = "faster", "fast", "medium", "slow", "slower"
    tunings: ClassVar = {"psy": False}
    _DELAY = 80

    def options(self, quality: int, limits: Limits) -> dict[str, str]:
        if limits.delay is not None and limits.delay < self._DELAY:
            raise VcmError(f"max_delay: VVenC needs {self._DELAY} frames; choose another codec")
        if limits.kbps:
            raise VcmError(
                "max_kbps: VVenC cannot cap the rate at a fixed QP; choose another codec"
            )
        options = super().options(quality, limits)
        del options["g"], options["crf"]
        return options | {"qp": str(quality), "qpa": str(int(self.psy))}

    def parameters(self, limits: Limits) -> dict[str, Any]:
        return {"intraperiod": limits.key_interval, "internalbitdepth": 8, "threads": 0}

    def delay(self, limits: Limits) -> int:
        return self._DELAY

    def describe(self) -> str:
        return vvenc.describe(vvenc.find_ffmpeg())
