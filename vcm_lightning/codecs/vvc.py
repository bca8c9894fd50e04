"""VVC from VVenC inside ffmpeg, or from the user's own build of VTM."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from vcm_lightning.codecs import annexb, vtm, vvc_headers, vvenc
from vcm_lightning.codecs.base import QualityScale
from vcm_lightning.codecs.planes import Planes, to_planes
from vcm_lightning.codecs.programs import locate
from vcm_lightning.codecs.video import VideoCodec
from vcm_lightning.errors import VcmError


class Vvc(VideoCodec):
    """H.266 Main 10 intra.

    Args:
        preset: VVenC's trade of speed against rate, from `faster` to `slower`.
        vtm: VTM's `EncoderApp`, to use instead of VVenC.
        vtm_config: VTM's configuration file, usually its `cfg/encoder_intra_vtm.cfg`.
    """

    name = "vvc"
    suffix = ".266"
    scale = QualityScale("QP", 0, 63, tested=(32, 36, 40, 43, 46, 49), high=17, mixed=(27, 49))
    slow = True
    local_settings = ("vtm", "vtm_config")
    syntax = annexb.VVC
    decoder = "vvc"
    presets = ("faster", "fast", "medium", "slow", "slower")

    def __init__(
        self, preset: str = "medium", vtm: str | None = None, vtm_config: str | None = None
    ) -> None:
        super().__init__(preset)
        if (vtm is None) != (vtm_config is None):
            raise VcmError("vtm and vtm_config: give both or neither")
        self.vtm = None if vtm is None else locate(vtm)
        self.vtm_config = None if vtm_config is None else str(Path(vtm_config).absolute())

    def settings(self) -> dict[str, Any]:
        return {"vtm": self.vtm, "vtm_config": self.vtm_config} if self.vtm else super().settings()

    def describe(self) -> str:
        if self.vtm and self.vtm_config:
            return vtm.describe(self.vtm, self.vtm_config)
        return f"{vvenc.describe(vvenc.find_ffmpeg())}, preset {self.preset}"

    def encode_many(self, jobs: Sequence[tuple[NDArray, int]]) -> Iterator[tuple[int, bytes]]:
        """Pictures of one shape and QP share a run of VVenC, whose start is slow."""
        if self.vtm:
            yield from super().encode_many(jobs)
            return
        groups = defaultdict(list)
        for index, (image, quality) in enumerate(jobs):
            self._check_image(image)
            groups[image.shape, self.check_quality(quality)].append(index)
        for (shape, qp), indices in groups.items():
            self.describe()
            most = vvenc.most_pictures(shape[0] * shape[1])
            for start in range(0, len(indices), most):
                run = indices[start : start + most]
                pictures, layouts = zip(*(to_planes(jobs[index][0]) for index in run), strict=True)
                written = vvenc.encode_many(vvenc.find_ffmpeg(), self.preset, pictures, qp)
                yield from zip(run, map(self._finish, written, layouts, strict=True), strict=True)

    def _encode_planes(self, planes: Planes, qp: int) -> bytes:
        self.describe()  # Once a process: a missing encoder is reported with what to install.
        if self.vtm and self.vtm_config:
            return vtm.encode(self.vtm, self.vtm_config, planes, qp)[0]
        return vvenc.encode(vvenc.find_ffmpeg(), self.preset, planes, qp)

    def _decode_planes(self, stream: bytes, limit: int) -> Planes:
        # The decoder sizes its tables before it applies its own limit.
        for width, height in vvc_headers.picture_sizes(stream):
            self.check_size(width, height, limit)
        return super()._decode_planes(stream, limit)
