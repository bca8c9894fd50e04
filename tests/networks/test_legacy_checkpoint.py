import pickle
import struct
import tarfile
from argparse import Namespace
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import timm
import torch

from tests.networks.test_mmseg import Call
from vcm_lightning.errors import VcmError
from vcm_lightning.networks.hub import timm_network
from vcm_lightning.networks.weights.checkpoint_file import load_checkpoint

VALUES = torch.arange(24.0)


def saved(path, content, **options):
    torch.save(content, path, _use_new_zipfile_serialization=False, **options)
    return path


@pytest.mark.parametrize("protocol", [2, 4])
def test_types_views_and_parameters_come_back(tmp_path, protocol):
    kinds = torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool
    state = {str(kind): VALUES.to(kind) for kind in kinds} | {
        "view": VALUES.view(4, 6)[1:, ::2].T,
        "scalar": torch.tensor(3),
        "empty": torch.zeros(0, 4),
        "parameter": torch.nn.Parameter(VALUES),
    }
    records = {"args": Namespace(lr=1), "best": np.float64(0.5), "epoch": 7}
    path = saved(tmp_path / "old.pth", {"model": state} | records, pickle_protocol=protocol)
    content = load_checkpoint(path)
    torch.testing.assert_close(content["model"], state, rtol=0, atol=0)
    assert content["epoch"] == 7


@pytest.mark.filterwarnings("ignore")
def test_the_tar_format_gives_what_torch_gives_when_it_runs_the_code(tmp_path):
    def pickles(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    class ByKey(pickle.Pickler):
        def persistent_id(self, value):
            return "9" if value is VALUES else None

    ByKey(content := BytesIO(), 2).dump({"w": Call(torch.nn.Parameter, VALUES)})
    numbers = struct.pack("<q", 24) + VALUES.numpy().tobytes()
    layout = struct.pack("<6q", 2, 2, 3, 1, 4, 5)
    parts = {
        "storages": pickles(1, (7, "cpu", torch.FloatStorage)) + numbers + pickles([]),
        "tensors": pickles(1, (9, 7, torch.FloatTensor)) + layout,
        "pickle": content.getvalue(),
    }
    with tarfile.open(path := tmp_path / "oldest.pth", "w") as archive:
        for name, part in parts.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(part)
            archive.addfile(entry, BytesIO(part))
    expected = torch.load(path, weights_only=False)["w"].tolist()
    assert load_checkpoint(path)["w"].tolist() == expected == [[5, 9, 13], [6, 10, 14]]


def test_code_is_not_run(tmp_path):
    marker = tmp_path / "marker"
    path = saved(tmp_path / "old.pth", {"w": Call(exec, f"open({str(marker)!r}, 'w').close()")})
    with pytest.raises(VcmError, match=r"old\.pth: holds the Python object builtins\.exec"):
        load_checkpoint(path)
    assert not marker.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1],
        lambda content: content.replace(struct.pack("<q", 24), struct.pack("<q", 2**60)),
        lambda content: content.replace(b"K\x18\x85", b"K\x19\x85"),
    ],
    ids=["cut", "endless storage", "view past its storage"],
)
def test_damage_is_one_line(tmp_path, damage):
    path = saved(tmp_path / "old.pth", {"w": VALUES})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(VcmError, match=r"old\.pth: .* damaged one\Z"):
        load_checkpoint(path)


def test_timm_networks_that_are_published_as_old_files(tmp_path, monkeypatch):
    name = "legacy_seresnet18"
    state = timm.create_model(name).state_dict()
    published = replace(
        timm.get_pretrained_cfg(name), url=saved(tmp_path / "w.pth", state).as_uri()
    )
    monkeypatch.setattr(timm, "get_pretrained_cfg", lambda _: published)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    torch.testing.assert_close(timm_network(name, True).state_dict(), state)
