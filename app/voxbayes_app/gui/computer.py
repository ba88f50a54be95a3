"""Computes what the scene lacks: for the frame on show first, then for the frames after it."""

from collections.abc import Callable
from functools import partial
from threading import Event

from voxbayes_app import render
from voxbayes_app.gui.frames import FrameCache
from voxbayes_app.gui.lanes import Job, Lane, watch_compiler
from voxbayes_app.render import Study
from voxbayes_app.scene import Job as Result
from voxbayes_app.scene import Scene

Task = tuple[int, Result | None]
"""A frame and the result to compute for it; None reads the frame."""
TITLES = {"boundaries": "Estimating boundaries", "vessels": "Tracing vessels", None: "Reading"}
LONGEST_PAUSE_S = 1.0


class Computer:
    """Holds no result that was made with other settings than the scene's.

    Attributes:
        stopped: The user cancelled, or a job failed; nothing starts until something changes.
        hands_off: Cleared while the user drags the picture, which then gets the processor.
    """

    def __init__(self, lane: Lane, changed: Callable[[], None]) -> None:
        self.lane = lane
        self.frames = FrameCache()
        self.stopped = False
        self.hands_off = Event()
        self.hands_off.set()
        self._changed = changed
        self._scene = Scene()
        self._scene_file: str | None = None
        self._task: Task | None = None
        self._interim: Study | None = None
        lane.failed.connect(self.stop)

    def begin(self, scene: Scene, study: Study, count: int, scene_file: str | None) -> None:
        self.frames = FrameCache(count, self.frames.budget)
        self._scene, self._scene_file, self.stopped = scene, scene_file, False
        self.keep(scene.source.frame, study)
        self._run(None)

    def end(self) -> None:
        self.frames = FrameCache()
        self.hands_off.set()
        self._run(None)

    def stop(self) -> None:
        self.stopped = True
        self._changed()

    def resume(self) -> None:
        self.stopped = False
        self._changed()

    def shown(self, frame: int) -> Study | None:
        if self._interim is not None and self._interim.source.frame == frame:
            return self._interim
        return self.frames.studies.get(frame)

    def ready(self, frame: int) -> bool:
        """Whether a frame is in memory with all that the panes draw."""
        study = self.frames.studies.get(frame)
        return study is not None and not self._missing(study)

    def loader(self, frame: int) -> Callable[[], Study]:
        return partial(render.open_frame, self._scene, frame, self._scene_file)

    def keep(self, frame: int, study: Study) -> None:
        """Add a frame that has just been read, unless it arrived by another route meanwhile."""
        scene = self._scene
        if study.estimation not in (None, scene.estimation):
            study = study.with_boundaries(None, None)
        if study.tracing not in (None, scene.tracing):
            study = study.with_vessels(None, None)
        self.frames.studies.setdefault(frame, study)

    def follow(self, scene: Scene, *, resting: bool) -> None:
        """Start, keep or drop the running job, so that it is the one that `scene` needs most."""
        before, self._scene = self._scene, scene
        new_settings = (scene.estimation, scene.tracing) != (before.estimation, before.tracing)
        if scene.estimation != before.estimation:
            self.frames.revise(lambda study: study.with_boundaries(None, None))
        if scene.tracing != before.tracing:
            self.frames.revise(lambda study: study.with_vessels(None, None))
        if new_settings or not set(scene.jobs) <= set(before.jobs):
            self.stopped = False
        if self.frames.count > 1 and scene.camera == before.camera:
            self.frames.trim(scene.source.frame)
        task = None if self.stopped or resting else self._next_task()
        if task != self._task or new_settings:
            self._run(task)

    def _missing(self, study: Study) -> tuple[Result, ...]:
        return () if study.volume is None else study.missing(self._scene)

    def _next_task(self) -> Task | None:
        for frame in self.frames.upcoming(self._scene.source.frame):
            if (study := self.frames.studies.get(frame)) is None:
                return frame, None
            if missing := self._missing(study):
                return frame, missing[0]
        return None

    def _run(self, task: Task | None) -> None:
        self._task, self._interim = task, None
        if task is None:
            self.lane.cancel()
            return
        frame, name = task
        title = TITLES[name] + (f" (frame {frame})" if self.frames.count > 1 else "")
        if name is None:
            load = self.loader(frame)
            self.lane.start(title, lambda job: load(), partial(self._loaded, frame))
        else:
            work = partial(self._compute, self.frames.studies[frame], self._scene, name)
            self.lane.start(title, work, partial(self._finish, frame))

    def _compute(self, study: Study, scene: Scene, name: Result, job: Job) -> Study:
        def progress(stage: str, share: float) -> None:
            job.progress(stage, share)
            self.hands_off.wait(LONGEST_PAUSE_S)

        watch_compiler()
        on_show = study.source.frame == scene.source.frame
        done = render.complete(
            study,
            scene,
            jobs=(name,),
            progress=progress,
            cancel=job.cancel,
            preview=partial(job.post, self._preview) if on_show else None,
        )
        if not on_show:
            render.prepare(done, scene)  # so that playback has only to draw it
        return done

    def _preview(self, study: Study) -> None:
        self._interim = study
        self._changed()

    def _loaded(self, frame: int, study: Study) -> None:
        self.keep(frame, study)
        self._task = None

    def _finish(self, frame: int, study: Study) -> None:
        self.frames.studies[frame] = study
        self._task = self._interim = None
