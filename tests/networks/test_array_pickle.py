import pickle
from collections import OrderedDict

import numpy as np
import pytest
import torch

from tests.networks.test_mmseg import Call
from vcm_lightning.errors import VcmError
from vcm_lightning.networks.weights.checkpoint_file import load_checkpoint

VALUES = np.arange(-3, 3, dtype=np.float32).reshape(2, 3) / 7


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pkl"


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_become_tensors(path, protocol):
    arrays = {"c": VALUES, "fortran": VALUES.T, "big": VALUES.astype(">f8"), "one": np.array(5)}
    path.write_bytes(pickle.dumps({"model": OrderedDict(arrays), "by": "é"}, protocol))
    content = load_checkpoint(path)
    assert content["by"] == "é"
    assert {key: tensor.tolist() for key, tensor in content["model"].items()} == {
        key: array.tolist() for key, array in arrays.items()
    }


def test_opens_what_python_2_wrote(path):
    """Its strings are bytes, and its NumPy had other module names."""
    path.write_bytes(
        b"\x80\x02}U\x01wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02K\x03\x86cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R"
        b"(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89U\x18" + VALUES.tobytes() + b"tbs."
    )
    assert load_checkpoint(path)["w"].tolist() == VALUES.tolist()


@pytest.mark.parametrize("zipped", [False, True])
def test_torch_may_have_written_it(path, zipped):
    torch.save({"w": torch.ones(2)}, path, _use_new_zipfile_serialization=zipped)
    assert load_checkpoint(path)["w"].tolist() == [1, 1]


def test_code_is_not_run(path):
    marker = path.with_name("marker")
    path.write_bytes(pickle.dumps({"model": Call(exec, f"open({str(marker)!r}, 'w').close()")}))
    with pytest.raises(VcmError, match=r"model\.pkl: holds the Python object builtins\.exec"):
        load_checkpoint(path)
    assert not marker.exists()
    pickle.loads(path.read_bytes())
    assert marker.exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>Not found</html>",
        pickle.dumps({"w": VALUES})[:-20],
        pickle.dumps({"w": np.array([None])}),
        pickle.dumps({"w": Call(np.ndarray, (2,))}),
    ],
    ids=["empty", "text", "cut", "objects", "unfilled"],
)
def test_a_bad_file_is_one_line(path, content):
    path.write_bytes(content)
    with pytest.raises(VcmError, match=r"^.*model\.pkl: .+\Z"):
        load_checkpoint(path)
