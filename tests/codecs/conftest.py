import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def stream_cache(tmp_path, monkeypatch):
    """The folder of an empty cache of streams."""
    monkeypatch.setenv("VCM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("VCM_CACHE_GB", raising=False)
    return tmp_path / "cache" / "streams"


@pytest.fixture(scope="session")
def photo():
    """RGB with detail at every scale, and more of it in brightness than in colour."""
    random = np.random.default_rng(0)

    def clouds(cells):
        noise = Image.fromarray(random.normal(size=(cells, cells)).astype(np.float32))
        return np.asarray(noise.resize((80, 64), Image.Resampling.BICUBIC))

    brightness = sum(70 * cells**-0.5 * clouds(cells) for cells in (4, 8, 16, 32, 64))
    colour = np.dstack([25 * clouds(4) for _ in range(3)])
    image = (128 + brightness[..., None] + colour).clip(0, 255).astype(np.uint8)
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def psnr():
    def measure(first, second, white=255):
        assert first.shape == second.shape
        return 10 * np.log10(white**2 / max(np.mean((first.astype(float) - second) ** 2), 1e-9))

    return measure


@pytest.fixture
def ffmpeg(tmp_path):
    """Runs the ffmpeg program, which shares no code path with our decoding, on a stream."""

    def run(codec, stream, *arguments):
        path = tmp_path / f"stream{codec.suffix}"
        path.write_bytes(stream)
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-xerror", "-i", path, *arguments]
        return subprocess.run(command, capture_output=True, check=True)

    return run


@pytest.fixture
def mock_program(tmp_path):
    """Writes an executable Python script."""
    if sys.platform == "win32":
        pytest.skip("scripts are not executables on Windows")

    def write(code):
        path = tmp_path / "mock $(encoder); 1"
        path.write_text(f"#!{sys.executable} -S\nimport os, sys, time\n{code}\n")
        path.chmod(0o755)
        return str(path)

    return write
