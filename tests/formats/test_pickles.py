"""Stored pickles still open after their classes have moved, and new ones name no module that may move."""

import importlib
import io
import pickle
import pickletools
import pkgutil
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import pytest
import torch
from pickled_objects import derived_distributions, objects

import pullback
from pullback import _pickled_names, nn

FORMATS = Path(__file__).parent
STORED = FORMATS / "version-1"
# PyTorch's own files name the functions that rebuild tensors there.
PYTORCHS_PRIVATE_MODULES = {"_tensor", "_utils"}


def saved(value):
    file = io.BytesIO()
    pullback.save(value, file)
    return io.BytesIO(file.getvalue())


def names_in(pickled):
    """For protocol 2, which spells out each module and name."""
    return {tuple(name.split()) for opcode, name, _ in pickletools.genops(pickled) if opcode.name == "GLOBAL"}


def is_private(module):
    return "._" in module and module.partition(".")[2] not in PYTORCHS_PRIVATE_MODULES


READERS = {
    "stored pickle": lambda: pickle.loads((STORED / "objects.pkl").read_bytes()),
    "stored file": lambda: pullback.load(STORED / "objects.pt", weights_only=False),
    "new pickle": lambda: pickle.loads(pickle.dumps(objects())),
    "new file": lambda: pullback.load(saved(objects()), weights_only=False),
}


@pytest.mark.parametrize("source", READERS)
def test_every_kind_of_object_comes_back_whole(source):
    loaded, expected = READERS[source](), objects()
    strided, sparse, tagged = loaded["tensors"]
    assert strided.tolist() == [[0, 3], [1, 4], [2, 5]] and sparse.to_dense().tolist() == [[1, 0], [0, 1]]
    assert type(tagged) is nn.Parameter and tagged.note == "kept" and loaded["containers"][2][0] is tagged
    for name in ("constants", "limits", "keys", "placements", "functions"):
        assert loaded[name] == expected[name], name
    assert (loaded["result"].values, loaded["result"].indices) == (5, 1)
    assert loaded["generator"].initial_seed() == 5 and loaded["scaler"].get_scale() == 8
    assert [module(pullback.tensor([1.0, 3])).tolist() for module in loaded["doublers"]] == [[2, 6]] * 7
    assert repr(loaded["containers"]) == repr(expected["containers"])
    assert loaded["containers"][0][0](pullback.ones(5)).shape == (3,)
    assert loaded["containers"][1]["layer"](pullback.ones(3, 2)).shape == (3, 2)
    assert type(loaded["packed"]) is nn.utils.rnn.PackedSequence and loaded["packed"].data.tolist() == [1, 0, 1]
    assert [each.log_prob(each.mode).item() for each in loaded["distributions"]] == pytest.approx(
        [-0.9189385, -0.4189385]
    )
    assert [batch.tolist() for (batch,) in loaded["loader"]] == [[3, 1]]
    assert loaded["partial"](pullback.zeros(2)).tolist() == [0.5, 0.5]

    # Under a constant gradient, each step of Adam moves a weight by the rate: first 0.5, and now 0.25.
    model, optimizer, scheduler = loaded["training"]
    model.weight.grad = pullback.ones(2, 2)
    optimizer.step()
    scheduler.step()
    assert model.weight[0].tolist() == pytest.approx([1.25, -0.75]) and scheduler.get_last_lr() == [0.125]


def test_a_stored_pickle_opens_in_a_program_that_has_imported_nothing():
    program = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))['scaler'].get_scale())"
    assert subprocess.check_output([sys.executable, "-c", program, STORED / "objects.pkl"], text=True) == "8.0\n"


def test_a_stored_file_opens_with_weights_only_once_its_moved_classes_are_allowed():
    with pytest.raises(pickle.UnpicklingError, match="weights_only"):
        pullback.load(STORED / "modules.pt")
    with pullback.serialization.safe_globals([nn.Sequential, nn.Linear, nn.ModuleDict, pullback.amp.GradScaler]):
        model, scaler = pullback.load(STORED / "modules.pt")
    assert model["layers"](pullback.ones(2)).tolist() == [2, 2] and scaler.get_scale() == 8


@pytest.mark.parametrize("version", ["version-1", "version-2"])
def test_what_a_pickle_may_name_is_still_there(version):
    for name in (FORMATS / version / "pickled-names.txt").read_text().split():
        assert pkgutil.resolve_name(name) is not None


def test_each_moved_name_leads_to_a_module():
    for home in _pickled_names.MOVED.values():
        assert importlib.import_module(home).__file__


def test_new_pickles_name_public_modules_and_only_what_is_promised_to_stay():
    plain = names_in(pickle.dumps(objects(), 2))
    in_files = names_in(zipfile.ZipFile(saved(objects())).read("archive/data.pkl"))
    ours = {(module.replace("torch", "pullback", 1), name) for module, name in plain | in_files}
    ours = {(module, name) for module, name in ours if module.partition(".")[0] == "pullback"}
    assert len(ours) > 50 and [each for each in ours if is_private(each[0])] == []
    promised = {name for path in FORMATS.glob("*/pickled-names.txt") for name in path.read_text().split()}
    # A name with an underscore would otherwise be free to change.
    assert {f"{module}:{name}" for module, name in ours if name.startswith("_")} <= promised


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_whatever_a_public_module_offers_is_pickled_under_a_public_module():
    package = Path(pullback.__file__).parent
    paths = (".".join(path.relative_to(package.parent).with_suffix("").parts) for path in package.rglob("*.py"))
    private = set()
    for path in {path.removesuffix(".__init__") for path in paths}:
        members = {} if "._" in path else vars(importlib.import_module(path))
        for name in members.get("__all__", members if "__path__" in members else ()):
            value = members[name]
            if isinstance(value, type | types.FunctionType) and "<" not in value.__qualname__ and name[0] != "_":
                private |= {value.__module__} if value.__module__.startswith("pullback") else set()
    # The functions that answer for absent devices are shared by many modules, under many names.
    assert set(filter(is_private, private)) == {"pullback._compat.accelerator"}


def test_pytorchs_plain_pickles_open_under_pullback_run(tmp_path):
    tagged = torch.arange(3)
    tagged.note = "kept"
    (tmp_path / "data.pkl").write_bytes(pickle.dumps([tagged, torch.nn.Parameter(torch.ones(1))]))
    (tmp_path / "read.py").write_text(
        "import pickle; a, b = pickle.load(open('data.pkl', 'rb')); print(a, a.note, b[0])"
    )
    output = subprocess.check_output([sys.executable, "-m", "pullback", "run", "read.py"], cwd=tmp_path, text=True)
    assert output.startswith("tensor([0, 1, 2]) kept tensor(1., grad_fn=")


def test_a_dtype_that_no_tensor_can_have_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(pullback.complex64)) is pullback.complex64


def test_stored_distributions_and_constraints_work_as_new_ones_do():
    (stored, constraints), (new, _) = pickle.loads((STORED / "distributions.pkl").read_bytes()), derived_distributions()
    value = pullback.tensor([0.25, 0.75])
    for old, expected in zip(stored, new, strict=True):
        wider = old.expand((3, *old.batch_shape))
        pullback.testing.assert_close(old.log_prob(value), expected.log_prob(value))
        assert type(old) is type(expected) and wider.log_prob(wider.sample()).shape == wider.batch_shape
    for each in constraints:
        assert each.check(pullback.distributions.transform_to(each)(value - 0.5)).all()
