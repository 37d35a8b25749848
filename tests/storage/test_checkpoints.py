import json
from types import SimpleNamespace

import numpy as np
import pytest

from qa_jax.errors import UserError
from qa_jax.storage.checkpoints import Checkpoints, Progress


def save(folder, step, selection_metric):
    checkpoints = Checkpoints(folder)  # A new one each time, as after a restart.
    checkpoints.save(
        Progress(step, selection_metric=selection_metric),
        {"w": np.full(3, step)},
        {"step": np.array(step)},
    )
    checkpoints.wait()
    return checkpoints


def test_the_newest_two_and_the_best_are_kept_with_ties_to_the_latest(tmp_path):
    for step, selection_metric in enumerate([5.0, 7.0, 7.0, None, 6.0, None], 1):
        checkpoints = save(tmp_path, step, selection_metric)
    assert [progress.step for progress in checkpoints.ranked()] == [3, 5, 6]
    assert checkpoints.restore(3, "average")["w"].tolist() == [3, 3, 3]


def test_a_damaged_record_is_passed_over_and_nothing_is_deleted_when_all_are(tmp_path):
    save(tmp_path, 1, None)
    checkpoints = save(tmp_path, 2, 1.0)
    (tmp_path / "2/progress.json").write_text("")
    assert checkpoints.restore_newest()[0].step == 1
    (tmp_path / "1/progress.json").unlink()
    with pytest.raises(UserError, match="every checkpoint"):
        checkpoints.restore_newest()
    assert checkpoints.steps() == [1, 2]


def test_a_save_that_cannot_fit_is_refused_before_it_starts(tmp_path, monkeypatch):
    save(tmp_path, 1, None)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(UserError, match="the disk is full"):
        save(tmp_path, 2, None)
    assert [path.name for path in tmp_path.iterdir()] == ["1"]


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path):
    checkpoints, record = save(tmp_path, 1, None), tmp_path / "1/progress.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="upgrade qa_jax"):
        checkpoints.restore_newest()
