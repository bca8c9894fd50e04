"""Recipes for a sender of single images."""

import shlex

from vcm_lightning.codecs import Jpeg, Webp
from vcm_lightning.deploy.bundle import Bundle
from vcm_lightning.deploy.recipes.recipe import (
    Recipe,
    UnfitError,
    ffmpeg_command,
    gstreamer_command,
)
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.pipelines import PixelPipeline
from vcm_lightning.pipelines.pixels import scaled


class ImageRecipe(Recipe):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.point, self.crop = self.sender.point(), self.sender.resize_crop
        self.codec = PixelPipeline(self.point, 3).codec
        self.grey = self.sender.grey or self.sender.pixels.grey

    def menu(self) -> dict[str, str]:
        crop, sizes = self.crop, [scaled(s, self.point.scale) for s in self.sender.sizes or ()]
        rows = {"Format": self.codec.name.upper()}
        if crop.short_side:
            side = (
                "both sides"
                if crop.squash
                else f"the {'longer' if crop.border else 'shorter'} side"
            )
            middle = f", and keep the middle {crop.centre_crop}×{crop.centre_crop}"
            rows["Field of view"] = f"Scale {side} to {crop.short_side}" + middle * bool(
                crop.centre_crop
            )
        share = f"{self.point.scale:.1%} of the width and the height"
        rows["Resolution"] = f"{sizes[0][0]}×{sizes[0][1]}" if len(sizes) == 1 else share
        rows["Quality"] = self.point.setting
        rows["Colour"] = (
            "black and white" if self.grey else getattr(self.codec, "subsampling", "on")
        )
        if isinstance(self.codec, Jpeg):
            rows["Optimised Huffman tables"] = "on" if self.codec.compact else "off"
            tables = self._tables(" ") if self.codec.tables else ["standard"]
            rows |= dict(zip(("Quantisation table", "For chroma"), tables, strict=False))
        bits, images = self.measured.get("bits"), self.measured.get("images")
        if isinstance(bits, int) and isinstance(images, int) and images:
            rows["Mean file size"] = f"{bits / 8 / images:,.0f} bytes"
        return rows

    def cjpeg(self) -> str:
        codec = self._jpeg()
        if self.point.scale != 1 or self.crop != ResizeCrop():
            raise UnfitError("it cannot resize; use --tool ffmpeg")
        words = ["cjpeg", "-baseline", *["-optimize"] * codec.compact, *["-grayscale"] * self.grey]
        words += ["-sample", "1x1"] * (codec.subsampling == "4:4:4")
        files = '-outfile "$2" "$1"'
        if not codec.tables:
            return f"{shlex.join(words)} -quality {self.point.quality} {files}"
        tables = " ".join(self._tables(" "))  # At quality 50 it takes them as they are.
        return f"echo {tables} | {shlex.join(words)} -quality 50 -qtables /dev/stdin {files}"

    def ffmpeg(self) -> str:
        self._require_8_bits()
        filters = [*self._geometry(), *["format=gray"] * self.grey]
        options = ["-frames:v", "1", "-update", "1", "-f", "image2", "-flags", "+bitexact"]
        if isinstance(self.codec, Webp):
            options += ["-c:v", "libwebp", "-quality", str(self.point.quality)]
            return ffmpeg_command([*filters, "format=bgra"], options)
        codec, tables = self._jpeg(), self._tables(",")
        planes = "444" if codec.subsampling == "4:4:4" and not self.grey else "420"
        # At a q of 8 it takes the tables as they are.
        options += ["-c:v", "mjpeg", "-q:v", "8", "-intra_matrix", tables[0]]
        options += ["-chroma_intra_matrix", tables[-1]]
        self.notes.append(
            "FFmpeg codes each block's mean finely and always writes colour planes, so its files "
            "are larger than the study's, and most of all where those are tiny."
        )
        return ffmpeg_command([*filters, f"format=yuvj{planes}p"], options)

    def gstreamer(self) -> str:
        codec = self._jpeg()
        if codec.tables or self.crop.short_side:
            raise UnfitError(
                "it has neither tables of its own nor a model's crop; use --tool ffmpeg"
            )
        planes = "Y444" if codec.subsampling == "4:4:4" else "I420"
        # JPEG's colours: BT.601 at full range.
        caps = "format=GRAY8" if self.grey else f"format={planes},colorimetry=1:4:0:0"
        if self.point.scale != 1 or self.crop.send_size:
            caps += ",width={},height={}".format(*scaled(self.only_size(), self.point.scale))
        if codec.compact:
            self.notes.append("jpegenc does not fit Huffman tables, so its files are larger.")
        return gstreamer_command([
            ["videoscale", "method=lanczos", "add-borders=false"],
            ["videoconvert", "dither=none"],
            [f"video/x-raw,{caps}"],
            ["jpegenc", f"quality={self.point.quality}", "idct-method=islow"],
        ])  # fmt: skip

    def _jpeg(self) -> Jpeg:
        self._require_8_bits()
        if not isinstance(self.codec, Jpeg):
            raise UnfitError(f"it does not write {self.codec.name} as the study measured it")
        return self.codec

    def _require_8_bits(self) -> None:
        if self.sender.pixels.white is not None:
            raise UnfitError("only vcm encode brings deep images to 8 bits as the study did")

    def _tables(self, between: str) -> list[str]:
        assert isinstance(self.codec, Jpeg)
        steps = self.codec.steps(self.point.quality, 1 if self.grey else 3)[:2]
        return [between.join(map(str, table)) for table in steps]

    def _geometry(self) -> list[str]:
        crop, scale, filters = self.crop, self.point.scale, ["format=rgb24"]
        if side := crop.short_side:
            if crop.border or (crop.centre_crop or 0) > side:
                raise UnfitError("only vcm encode pads images as this model needs")
            keep = "" if crop.squash else ":force_original_aspect_ratio=increase"
            filters.append(f"scale={side}:{side}:flags={crop.kernel}{keep}")
            filters += [f"crop={crop.centre_crop}:{crop.centre_crop}"] * bool(crop.centre_crop)
        if crop.send_size:
            box = "'min(iw,{})':'min(ih,{})'".format(*crop.send_size)
            filters.append(f"scale={box}:flags=bilinear:force_original_aspect_ratio=decrease")
        smaller = f"scale='round(iw*{scale:g})':'round(ih*{scale:g})':flags=lanczos"
        return filters + [smaller] * (scale != 1)
