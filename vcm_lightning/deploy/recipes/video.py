"""Recipes for a sender of video."""

from vcm_lightning.codecs.inter import X264, X265
from vcm_lightning.deploy.bundle import Bundle
from vcm_lightning.deploy.recipes.recipe import (
    Recipe,
    UnfitError,
    ffmpeg_command,
    gstreamer_command,
)
from vcm_lightning.pipelines.video import VideoPipeline, even_size
from vcm_lightning.results.wording import kbps
from vcm_lightning.video.coding import as_arguments, as_fraction


class VideoRecipe(Recipe):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.pipeline, self.fps = VideoPipeline(self.sender.point()), self.sender.frame_rates[0]
        self.video, self.encoder = self.pipeline.video, self.pipeline.codec
        self.limits = self.video.limits(self.fps)
        if self.video.blur is not None:
            raise UnfitError("only vcm encode has its filter; export with --procedure stock")
        if not all(abs(rate / self.fps - 1) < 0.1 for rate in self.sender.frame_rates):
            self.notes.append(f"This is for footage of {self.fps:.4g} frames a second.")

    def menu(self) -> dict[str, str]:
        sender, video, interval = self.sender, self.video, self.limits.key_interval
        sizes = (even_size(size, sender.scale) for size in sender.sizes or ())
        mean, fps = self.measured.get("kbps"), self.fps / video.step
        return {
            "Video encoding": self.encoder.title,
            "Resolution": ", ".join(f"{width}×{height}" for width, height in sizes),
            "Frame rate": f"{fps:.3g} a second",
            "Bitrate type": f"Variable, at constant quality: {sender.point().setting}",
            "Mean bitrate": kbps(mean) if isinstance(mean, float) else "unknown",
            "Max. bitrate": kbps(video.max_kbps) if video.max_kbps else "none",
            "I-frame interval (GOP)": f"{interval} frames, or {interval / fps:.3g} s",
            "Encoder preset": self.encoder.preset,
            "Low latency": "off"
            if self.limits.delay is None
            else f"at most {self.encoder.delay(self.limits)} frames of delay",
            "Colour": "black and white" if sender.grey else "on",
            "3D noise reduction": "on" if video.denoise else "off",
            "Tuning for the eye (psy, AQ)": "on" if self.encoder.psy else "off",
        }

    def ffmpeg(self) -> str:
        options = {"fps_mode": "vfr", "c:v": self.encoder.library} | self.pipeline.options(self.fps)
        if self.video.max_delay is not None:
            options["threads"] = "1"  # Each further one holds back a frame.
        return ffmpeg_command(self.pipeline.filters(), as_arguments(options))

    def gstreamer(self) -> str:
        encoder, limits = self.encoder, self.limits
        if not isinstance(encoder, X264 | X265):
            raise UnfitError(f"its usual plug-ins lack {encoder.library}; use --tool ffmpeg")
        if self.video.denoise:
            raise UnfitError("it lacks FFmpeg's denoiser; use --tool ffmpeg")
        own = encoder.parameters(limits) | {"crf": self.sender.quality}
        if limits.kbps:
            own |= dict.fromkeys(("vbv-maxrate", "vbv-bufsize"), max(1, round(limits.kbps)))
        coder = [
            f"{encoder.library.removeprefix('lib')}enc",
            f"speed-preset={encoder.preset}",
            f"key-int-max={limits.key_interval}",
            "option-string=" + ":".join(f"{name}={value}" for name, value in own.items()),
        ]
        if isinstance(encoder, X264):  # Else it aims for a bitrate of its own.
            coder += [
                "pass=qual",
                f"quantizer={min(self.sender.quality, 50)}",
                "vbv-buf-capacity=0",
                *["threads=1"] * (limits.delay is not None),
            ]
        width, height = even_size(self.only_size(), self.sender.scale)
        rate = as_fraction(self.fps) / self.video.step
        caps = f"width={width},height={height},framerate={rate.numerator}/{rate.denominator}"
        return gstreamer_command([
            ["videorate"],
            ["videoscale", "method=catrom", "add-borders=false"],
            *[["videobalance", "saturation=0"]] * self.sender.grey,
            ["videoconvert"],
            [f"video/x-raw,format=I420,{caps}"],
            coder,
            ["h264parse" if isinstance(encoder, X264) else "h265parse"],
            ["mp4mux"],
        ])  # fmt: skip

    def cjpeg(self) -> str:
        raise UnfitError("it codes single images, and this bundle sends video")
