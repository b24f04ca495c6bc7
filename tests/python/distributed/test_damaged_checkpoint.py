import pytest

import pullback
from pullback.distributed import checkpoint


def test_a_damaged_value_is_refused_before_any_tensor_changes(tmp_path):
    checkpoint.save({"weight": pullback.ones(2), "step": 987654}, checkpoint_id=tmp_path)
    index = tmp_path / "checkpoint.json"
    index.write_text(index.read_text().replace("987654", "98x654"))
    state = {"weight": pullback.zeros(2), "step": 0}
    with pytest.raises(OSError, match="damaged"):
        checkpoint.load(state, checkpoint_id=tmp_path)
    assert state["weight"].tolist() == [0, 0]
