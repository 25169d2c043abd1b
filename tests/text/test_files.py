"""Writing files safely."""

import pytest

import causal_pp as cp


def test_a_failed_save_leaves_the_old_file(front_door, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "full")

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(cp.CausalError, match="No space left"):
        front_door[2].save(tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
