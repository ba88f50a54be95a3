"""One call in a process of its own."""

import os
from threading import Event

import pytest

from cli.stubs import count_to, die, write_for_ever
from voxbayes import CancelledError
from voxbayes_app.child import CrashError, apart


def test_progress_and_the_result_come_back_past_whatever_is_printed():
    steps = []
    assert apart(count_to, 3, progress=lambda *step: steps.append(step)) != os.getpid()
    assert steps == [("Counting", 0), ("Counting", 1), ("Counting", 2)]


def test_an_error_is_raised_as_itself_and_a_death_is_named():
    with pytest.raises(TypeError, match="integer"):
        apart(count_to, "three")
    with pytest.raises(CrashError, match="exit status 7"):
        apart(die)


def test_cancelling_stops_even_a_call_that_never_looks_and_clears_up(tmp_path):
    cancel = Event()
    with pytest.raises(CancelledError):
        apart(write_for_ever, tmp_path / "a.txt", progress=lambda *_: cancel.set(), cancel=cancel)
    assert not list(tmp_path.iterdir())
