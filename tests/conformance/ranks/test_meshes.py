"""A mesh knows its ranks in whatever order they stand."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

SHUFFLED = [[0, 1], [3, 2]]


@pytest.fixture
def shuffled():
    if dist.get_world_size() != 4:
        pytest.skip("needs four ranks")
    return DeviceMesh("cpu", [SHUFFLED], mesh_dim_names=("outer", "rows", "columns"))


def test_a_part_of_a_shuffled_mesh_lists_its_own_ranks(shuffled):
    assert shuffled["rows", "columns"].mesh.tolist() == SHUFFLED


def test_a_mesh_of_groups_keeps_the_ranks_that_it_was_given(shuffled):
    groups = [shuffled.get_group("rows"), shuffled.get_group("columns")]
    mesh = DeviceMesh.from_group(groups, "cpu", torch.tensor(SHUFFLED), mesh_dim_names=("rows", "columns"))
    assert mesh.mesh.tolist() == SHUFFLED
    assert hash(mesh) == hash(shuffled["rows", "columns"])


def test_a_mesh_of_groups_does_not_guess_its_ranks(shuffled):
    with pytest.raises(ValueError, match="cannot list its ranks"):
        DeviceMesh.from_group([shuffled.get_group("rows"), shuffled.get_group("columns")], "cpu").mesh
