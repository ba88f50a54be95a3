from types import SimpleNamespace

import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gui.user import name_file
from voxbayes_app.gui.frames import FrameCache


@given(
    st.lists(st.integers(1, 50), min_size=3, max_size=12), st.integers(1, 300), st.integers(0, 2)
)
def test_filling_the_cache_ends_within_the_budget(sizes, budget, current):
    cache, fetched = FrameCache(len(sizes), budget), []
    while wanted := [frame for frame in cache.upcoming(current) if frame not in cache.studies]:
        assert wanted[0] not in fetched
        fetched.append(wanted[0])
        cache.studies[wanted[0]] = SimpleNamespace(nbytes=sizes[wanted[0]])
        cache.trim(current)
        assert cache.nbytes <= budget or len(cache.studies) <= 2
    assert {current, (current + 1) % len(sizes)} <= set(cache.studies)


def centre_x(study):
    result = study.boundaries
    return np.unravel_index(result.sites[result.site_mean > 0.5], result.grid.shape)[2].mean()


def test_each_frame_gets_its_own_posterior_and_plays(user, moving_ball, tmp_path):
    user.open(moving_ball)
    computer, timeline = user.workspace.computer, user.window.timeline
    assert timeline.isVisible() and timeline.readiness.text().startswith("4 of 4")
    for frame in 3, 1:
        timeline.slider.setValue(frame)
        user.rest()
        assert centre_x(user.study) == pytest.approx(16 + 6 * frame, abs=1.5)
        assert user.colour_at(user.study.grid.to_world((17, 20, 16 + 6 * frame))).max() > 100

    def options(dialog):
        dialog.pixels[0].setValue(200)
        dialog.pixels[1].setValue(100)
        dialog.accept()

    user.choose("movie", options, name_file(tmp_path / "beat.gif"))
    user.rest()
    assert iio.imread(tmp_path / "beat.gif").shape[:3] == (4, 100, 200)

    # With room for two frames only, playback still shows each one with its own result.
    computer.frames.budget, played, kept = 1, [], []

    def note(frame):
        played.append((frame, round((centre_x(user.study) - 16) / 6)))
        kept.append(len(computer.frames.studies))

    user.workspace.watch(lambda: user.scene.source.frame, note)
    user.choose("play_frames")
    user.until(lambda: len(played) > 5)
    user.choose("play_frames")
    assert played[:6] == [(frame, frame) for frame in (1, 2, 3, 0, 1, 2)]
    assert max(kept[1:]) <= 2
