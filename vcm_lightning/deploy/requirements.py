"""The few packages that each end of a bundle needs, for an install without the rest."""

from importlib.metadata import PackageNotFoundError, version

from vcm_lightning.codecs import Avc, Hevc, Vvc
from vcm_lightning.deploy.bundle import Bundle
from vcm_lightning.predictors.spec import CUSTOM_NETWORK, ONNX_NETWORK, is_transformers

REQUIREMENTS = "requirements-sender.txt", "requirements-receiver.txt"
_ALWAYS = "constriction jsonargparse msgspec numpy pillow platformdirs pyyaml safetensors tqdm"
_TORCH = "scipy timm torch torchvision"


def requirements(bundle: Bundle, is_exported: bool) -> dict[str, bytes]:
    """The content of each file. `is_exported` says whether the receiver runs without torch."""
    codec, spec = bundle.sender.codec, bundle.spec
    is_video = bundle.sender.video is not None
    both = {
        _ALWAYS: True,
        "scipy": is_video,
        "av": is_video or codec in (Avc.name, Hevc.name, Vvc.name),
    }
    sender = {_TORCH: bool(spec.bridge), "imageio-ffmpeg": codec == Vvc.name}
    receiver = {
        _TORCH: not is_exported,
        "transformers": is_transformers(spec.network) and not is_exported,
        "onnxruntime": is_exported or spec.network in (ONNX_NETWORK, CUSTOM_NETWORK),
    }
    files = {}
    for file, own in zip(REQUIREMENTS, (sender, receiver), strict=True):
        names = " ".join(names for names, needed in (both | own).items() if needed).split()
        files[file] = "".join(f"{_pinned(name)}\n" for name in sorted(set(names))).encode()
    return files


def _pinned(name: str) -> str:
    """Another version of an encoder may write other bytes."""
    try:
        return f"{name}=={version(name).partition('+')[0]}"
    except PackageNotFoundError:
        return name
