from tests.codecs.conftest import ffmpeg, photo, psnr  # noqa: F401
