"""`load` on damaged files. PULLBACK_FUZZ_ROUNDS sets the number of inputs of each kind."""

import collections
import io
import os
import pickle
import pickletools
import random
import struct
import zipfile

import pytest
import torch

import pullback

ROUNDS = int(os.environ.get("PULLBACK_FUZZ_ROUNDS", "300"))
NUMBERS = [0, 1, 2, -1, 255, 2**31, 2**32 - 1, 2**40, 2**62, 2**63 - 1, -(2**63)]
OPCODES = [opcode.code.encode("latin1") for opcode in pickletools.opcodes]


def sample(**options):
    base = torch.arange(6.0).reshape(2, 3)
    value = {
        "state": collections.OrderedDict(weight=torch.nn.Parameter(base), row=base[1], mask=base > 2),
        "others": [base.to_sparse(), base.to("meta"), base.shape, base.dtype, base.device, {1}, bytearray(b"ab"), 1j],
    }
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def with_entry(archive, name, data):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(result, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, data if entry.endswith(name) else old.read(entry))
    return result.getvalue()


def with_damaged_bytes(data, rng):
    at = rng.randrange(len(data))
    patch = rng.choice([rng.randbytes(1), struct.pack("<q", rng.choice(NUMBERS))[: rng.choice([2, 4, 8])]])
    return rng.choices([data[:at] + patch + data[at + len(patch) :], data[:at] + data[at + 1 :], data[:at]], [8, 1, 1])[
        0
    ]


def with_damaged_pickle(archive, rng):
    """Changes whole instructions, in an archive that is sound."""
    data = zipfile.ZipFile(io.BytesIO(archive)).read("archive/data.pkl")
    starts = [start for _, _, start in pickletools.genops(data)]
    steps = [data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    numbers = [at for at, step in enumerate(steps) if step.startswith(pickle.BININT1)]
    for _ in range(rng.randint(1, 2)):
        number = struct.pack("<q", rng.choice(NUMBERS))
        if rng.random() < 0.5:
            steps[rng.choice(numbers)] = pickle.LONG1 + b"\x08" + number
        else:
            steps[rng.randrange(len(steps))] = rng.choice([b"", rng.choice(steps), rng.choice(OPCODES) + number])
    return with_entry(archive, "data.pkl", b"".join(steps))


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize(
    ("zipped", "damage"), [(True, with_damaged_bytes), (True, with_damaged_pickle), (False, with_damaged_bytes)]
)
def test_a_damaged_file_loads_or_is_refused(tmp_path, zipped, damage):
    sound, rng, path = sample(_use_new_zipfile_serialization=zipped), random.Random(0), tmp_path / "file.pt"
    assert pullback.load(io.BytesIO(sound))["state"]["row"].tolist() == [3, 4, 5]
    refusals = []
    for _ in range(ROUNDS):
        path.unlink(missing_ok=True)
        path.write_bytes(damage(sound, rng))
        try:
            pullback.load(path, mmap=rng.random() < 0.3)
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            refusals.append(str(error))
    assert refusals and not [message for message in refusals if "out of memory" in message.lower()]


TERABYTE = pickle.LONG1 + b"\x06" + (2**40).to_bytes(6, "little")


@pytest.mark.parametrize(
    ("pickled", "message"),
    [
        pytest.param(b"c__builtin__\nbytearray\n" + TERABYTE + b"\x85R.", "from a size", id="call"),
        pytest.param(b"c__builtin__\nbytes\n" + TERABYTE + b"\x85\x81.", "from a size", id="new"),
        pytest.param(b"ctorch\nFloatStorage\n" + TERABYTE + b"\x85R.", "from a size", id="storage"),
        pytest.param(pickle.BYTEARRAY8 + struct.pack("<q", 2**40) + b".", "cut short", id="length"),
        pytest.param(b"})" + b"\x85" * 1_000_000 + b"Ns.", "1000 levels", id="deep key"),
        pytest.param(b"})" + b"2\x86" * 60 + b"Ns.", "elements", id="doubling key"),
    ],
)
def test_a_small_pickle_cannot_ask_for_much(pickled, message):
    with pytest.raises(pickle.UnpicklingError, match=message):
        pullback.load(io.BytesIO(with_entry(sample(), "data.pkl", pickled)))


@pytest.mark.parametrize("mmap", [False, True])
def test_bools_become_zero_or_one_and_elements_are_aligned(tmp_path, mmap):
    file = io.BytesIO()
    pullback.save([pullback.ones(3, dtype=pullback.bool), pullback.ones(2, dtype=pullback.float64)], file)
    (tmp_path / "file.pt").write_bytes(with_entry(file.getvalue(), "data/0", b"\x00\x01\xff"))
    mask, doubles = pullback.load(tmp_path / "file.pt", mmap=mmap)
    assert mask.view(pullback.uint8).tolist() == [0, 1, 1]
    assert doubles.data_ptr() % 8 == 0 and doubles.tolist() == [1, 1]
