"""The less common ways to call common functions."""

import importlib
import pickle

import numpy as np
import pytest
from side_by_side import agrees, fails_alike, values


def module(lib, name):
    return importlib.import_module(f"{lib.__name__}.{name}")


@pytest.mark.parametrize(
    "scenario",
    [
        lambda lib: [repr(lib.finfo(kind)) for kind in (float, lib.float32, lib.float16)],
        lambda lib: (repr(lib.iinfo(lib.int8)), lib.iinfo(int).max, lib.finfo() == lib.finfo(lib.float32)),
        lambda lib: [repr(size) for size in (lib.Size([1, 2]) * 2, 2 * lib.Size([3]), (1,) + lib.Size([2]))],  # noqa: RUF005
        lambda lib: lib.Tensor(np.int64(3)).shape,
        lambda lib: lib.tensordot(values(lib, 2, 3), values(lib, 3, 2), lib.tensor([1])),
        lambda lib: lib.sparse_coo_tensor([[0]], [1.0], (2,), is_coalesced=True, check_invariants=True).indices(),
        lambda lib: lib.sparse_coo_tensor(lib.empty(1, 0), [], check_invariants=True).shape,
        lambda lib: lib._foreach_addcmul(*[[values(lib, 2), values(lib, 2, seed=1)]] * 3, lib.tensor([1.0, 2.0])),
        lambda lib: (lib._foreach_maximum([values(lib, 4)], 0), lib._foreach_minimum([values(lib, 4)], [lib.zeros(4)])),
        lambda lib: lib.UntypedStorage([1, 2], device="meta").device.type,
        lambda lib: lib.random.fork_rng(device_type="cpu") is None,
    ],
)
def test_a_form_gives_what_the_oracles_does(scenario):
    agrees(scenario)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib: lib.device("cuda:0", 1), "invalid device index"),
        (lambda lib: lib.device("cpu", -1), "invalid device index"),
        (lambda lib: np.asarray(lib.ones(2), dtype=np.float64, copy=False), "without a copy"),
        (lambda lib: lib.Generator().manual_seed(2**64), "64 bits"),
    ],
)
def test_a_form_that_cannot_be_honoured_is_refused(scenario, message):
    fails_alike(scenario, message)


@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
def test_a_typed_storage_maps_a_file_by_elements(tmp_path):
    path = tmp_path / "floats"
    np.arange(4, dtype=np.float32).tofile(path)
    agrees(lambda lib: lib.FloatStorage.from_file(str(path), False, 3).tolist())


def test_custom_fwd_casts_tensors_within_containers():
    def scenario(lib):
        class Probe(lib.autograd.Function):
            @staticmethod
            @lib.amp.custom_fwd(device_type="cpu", cast_inputs=lib.float32)
            def forward(ctx, nested):
                return nested[0] + nested[1]["x"]

        half = lib.ones(1, dtype=lib.bfloat16)
        with lib.autocast("cpu"):
            return Probe.apply([half, {"x": half}])

    agrees(scenario)


def test_adamw_stays_decoupled_with_the_state_of_adam():
    def scenario(lib):
        weight = values(lib, 3).requires_grad_()
        optimizer = lib.optim.AdamW([weight])
        optimizer.load_state_dict(lib.optim.Adam([weight], lr=0.1, weight_decay=0.5).state_dict())
        weight.grad = values(lib, 3, seed=1)
        optimizer.step()
        return weight

    agrees(scenario)


def test_the_failure_of_a_process_can_be_sent_to_another():
    def scenario(lib):
        error = module(lib, "multiprocessing").ProcessExitedException("killed", 1, 2, -9, "SIGKILL")
        twin = pickle.loads(pickle.dumps(error))
        return str(twin), twin.error_index, twin.error_pid, twin.exit_code, twin.signal_name

    agrees(scenario)


def test_a_profilers_schedule_can_skip_its_first_wait():
    def scenario(lib):
        schedule = module(lib, "profiler").schedule(
            wait=2, warmup=1, active=2, repeat=2, skip_first=3, skip_first_wait=1
        )
        return [schedule(step).name for step in range(14)]

    agrees(scenario)
