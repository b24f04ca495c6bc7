"""What `pullback schedule` prints and writes."""

from xml.etree import ElementTree

import pytest
from cli_support import refuse, succeed


def table_of(*args):
    """For each schedule: its step time, overlapped step time, bubble in percent and peak activations."""
    rows = [line.replace("%", "").split() for line in succeed("schedule", *args).splitlines()[3:]]
    return {row[0]: [float(cell) for cell in row[2:6]] for row in rows if row[0] != "Wrote"}


def test_the_table_has_the_published_bubble_rates():
    times = ("--forward", 18.522, "--input", 18.086, "--weight", 9.337, "--transfer", 0.601)
    table = table_of("--ranks", 8, "--microbatches", 24, *times, "--memory-limit", 16, "--weight-memory", 0.5)
    assert [table[name][2] for name in ("1f1b", "zb-h1", "zb-h2", "auto")] == [24.31, 15.85, 10.83, 4.33]


def test_schedules_over_the_memory_limit_are_marked():
    lines = succeed("schedule", "--memory-limit", 7).splitlines()
    assert [line.split()[0] for line in lines if line.endswith("over the limit")] == ["gpipe", "looped-bfs"]


def test_a_saved_schedule_joins_the_comparison(tmp_path):
    path = tmp_path / "saved.csv"
    succeed("schedule", "--ranks", 3, "--microbatches", 7, "--schedule", "ZB-V", "--save-csv", path)
    table = table_of("--csv", path)
    assert table["csv"] == table["zb-v"]
    assert "--ranks is 4, but" in refuse("schedule", "--csv", path, "--ranks", 4)


def test_the_picture_is_of_the_fastest_schedule_that_fits(tmp_path):
    path = tmp_path / "timeline.svg"
    table = table_of("--memory-limit", 2, "--svg", path)
    name = ElementTree.parse(path).findtext("{*}title").split(":")[0]
    assert table[name][0] == min(step for step, _, _, peak in table.values() if peak <= 2)


def test_a_deadlock_is_refused_with_its_place(tmp_path):
    path = tmp_path / "stuck.csv"
    path.write_text("0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1\n")
    assert "stuck.csv: schedule: deadlock: rank 0, position 1 (0B0)" in refuse("schedule", "--csv", path)


@pytest.mark.parametrize("flag", [("--ranks", 0), ("--forward", "nan"), ("--memory-limit", 0.5), ("--schedule", "zb")])
def test_a_bad_flag_is_named(flag):
    assert flag[0] in refuse("schedule", *flag, status=2)
