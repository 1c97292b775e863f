"""The curve of held-out loss against state count, and the criterion that selects a size."""

import json
from types import SimpleNamespace

import pytest
from text_generators import sample_unsegmented_text

import pfsa
from pfsa.cli.app import main
from pfsa.learners.context_tree.size_criterion import SizeCriterion


def test_curve_losses_fall_and_predict_new_data():
    train = sample_unsegmented_text(1500)
    test = sample_unsegmented_text(1500, seed=1)
    curve = pfsa.learn_size_curve(train)
    sizes = [point.n_states for point in curve]
    losses = [point.log_loss for point in curve]
    assert sizes == sorted(set(sizes))
    assert sizes[0] == 1
    assert sizes[-1] > 50
    assert losses == sorted(losses, reverse=True)
    for point in curve:
        assert point.model.n_states == point.n_states
        assert point.model.counts.sum() > 0.9 * len(train)
        assert point.model.log_loss(test) == pytest.approx(point.log_loss, rel=0.1)


def test_curve_needs_data_to_hold_out():
    with pytest.raises(pfsa.InputError, match="too short"):
        pfsa.learn_size_curve("ab")


def test_sizes_option_saves_each_machine(tmp_path, capsys):
    data_path = tmp_path / "data.txt"
    data_path.write_text("".join(map(str, pfsa.process("even").sample(3000))))
    arguments = ["learn", str(data_path), "--sizes", str(tmp_path / "sizes")]
    assert main([*arguments, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row["states"] for row in rows] == [1, 2]
    assert [pfsa.load(row["file"]).n_states for row in rows] == [1, 2]
    assert main(arguments) == 0
    assert "states_2.json" in capsys.readouterr().out
    assert main([*arguments, "--max-states", "3"]) == 2


@pytest.mark.parametrize(("event_count", "expected"), [(500, 10), (50_000, 14)])
def test_smaller_machine_is_selected_only_within_noise(event_count, expected):
    machines = [SimpleNamespace(n_states=14, loss=0.2), SimpleNamespace(n_states=10, loss=0.204)]
    assert SizeCriterion.from_loss(0.2, event_count).select_machine(machines).n_states == expected
