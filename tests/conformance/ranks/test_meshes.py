"""A mesh knows its ranks in whatever order they stand."""

import pytest
import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor import DTensor, Replicate

SHUFFLED = [[0, 1], [3, 2]]
pytestmark = pytest.mark.ranks(4)


@pytest.fixture
def shuffled(world):
    return DeviceMesh("cpu", [SHUFFLED], mesh_dim_names=("outer", "rows", "columns"))


def test_a_part_of_a_shuffled_mesh_lists_its_own_ranks(shuffled):
    assert shuffled["rows", "columns"].mesh.tolist() == SHUFFLED


def test_a_mesh_of_groups_keeps_the_ranks_that_it_was_given(shuffled):
    groups = [shuffled.get_group("rows"), shuffled.get_group("columns")]
    mesh = DeviceMesh.from_group(groups, "cpu", torch.tensor(SHUFFLED), mesh_dim_names=("rows", "columns"))
    assert mesh.mesh.tolist() == SHUFFLED
    assert hash(mesh) == hash(shuffled["rows", "columns"])


def test_the_groups_of_one_mesh_know_their_ranks(shuffled):
    groups = [shuffled.get_group("columns"), shuffled.get_group("rows")]
    assert DeviceMesh.from_group(groups, "cpu").mesh.T.tolist() == SHUFFLED


def test_a_mesh_of_unrelated_groups_does_not_guess_its_ranks(shuffled):
    other = DeviceMesh("cpu", SHUFFLED)
    with pytest.raises(ValueError, match="cannot list its ranks"):
        DeviceMesh.from_group([shuffled.get_group("rows"), other.get_group(1)], "cpu").mesh.tolist()


class Spreads(torch.nn.Module):
    def __init__(self, mesh):
        super().__init__()
        self.mesh = mesh

    def forward(self, x):
        return DTensor.from_local(x, self.mesh, [Replicate(), Replicate()])


class ListsItsRanks(torch.nn.Module):
    def forward(self, x):
        return x.device_mesh.mesh


def test_a_dtensor_that_a_pipeline_stage_receives_knows_its_ranks(shuffled):
    stage = shuffled.get_local_rank("rows")
    module = ListsItsRanks() if stage else Spreads(shuffled["outer", "columns"])
    schedule = ScheduleGPipe(PipelineStage(module, stage, 2, "cpu", group=shuffled.get_group("rows")), 1)
    output = schedule.step() if stage else schedule.step(torch.ones(2))
    if stage:
        assert output.tolist() == [SHUFFLED[1]]
