"""Keeps a node's model: resuming, periodic saves, and `~/save`, `~/load` and `~/reset`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from std_srvs.srv import Trigger

from uncertain_dynamics import srv
from uncertain_dynamics.checkpoints.folder import RESERVED, CheckpointFolder
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.runtime.run_memory import remembered
from uncertain_dynamics.nodes.runtime.services import serve
from uncertain_dynamics.nodes.runtime.shell import Shell

_Model = TypeVar("_Model")


class ModelStore(Generic[_Model]):
    """A node's model and its checkpoints. Without `checkpoint_dir` it touches no file.

    `error_share` gives the model's recent error as a share of that of assuming no change, by which
    the last good checkpoint is chosen.

    Attributes:
        model: The model in use.
        changed: Set it when the model has learnt, so that the next periodic save happens.
        problem: Why the latest save failed, or else empty.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        fresh: Callable[[], _Model],
        load: Callable[[Path], _Model],
        dump: Callable[[_Model], bytes],
        on_replace: Callable[[], None] = lambda: None,
        error_share: Callable[[], float] = lambda: math.inf,
    ) -> None:
        self._shell, self._fresh, self._load, self._dump = shell, fresh, load, dump
        self._on_replace, self._error_share = on_replace, error_share
        self._worker = shell.worker()
        self.changed = False
        self._saving = 0  # saves whose outcome is not known yet
        self.problem = ""
        settings, resumed = shell.configuration, None
        self._folder: CheckpointFolder | None = None
        if settings.checkpoint_dir:
            # A learner that an operator has thawed in a read-only folder must respawn too.
            switched = "learning_enabled" in remembered(shell.node.get_name())
            self._folder = CheckpointFolder(
                settings.checkpoint_dir,
                shell.NAME,
                settings.checkpoints_kept,
                may_be_read_only=switched or not settings.learning_enabled,
                # The trust task learns the learner's errors, and an external one the user's labels.
                independent=shell.NAME == "decision" and settings.decision.task == "external",
            )
            resumed = self._folder.resume(load, lambda text: shell.log.warning(text))
            shell.log.info(f"resumed from {resumed[1]}" if resumed else "no checkpoint to resume")
            if self.read_only:
                shell.log.warning(f"{settings.checkpoint_dir} is read-only, so nothing is saved")
            else:
                group = MutuallyExclusiveCallbackGroup()
                shell.every(settings.checkpoint_period, self._save_periodically, group)
        self.model = resumed[0] if resumed else fresh()
        serve(shell.node, srv.Checkpoint, "save", self._on_save)
        serve(shell.node, srv.Checkpoint, "load", self._on_load)
        serve(shell.node, Trigger, "reset", self._on_reset)

    @property
    def read_only(self) -> bool:
        """Whether the model came from a folder to which it cannot be saved."""
        return self._folder is not None and self._folder.read_only

    def save_soon(self) -> None:
        """Save ahead of the timer, so that a crash cannot undo what an operator has asked for."""
        self.changed = True
        if self._folder and not self.read_only:
            self._shell.node.executor.create_task(self._save_periodically)

    def save_at_shutdown(self) -> None:
        """Write what has been learnt since the last save. If that fails, so does the node."""
        self._worker.close(wait=True)
        if self._folder and not self.read_only and (self.changed or self._saving):
            try:
                file = self._folder.save(self._dump(self.model), self._error_share())
                self._shell.log.info(f"saved {file}")
            except InputError as error:
                self._shell.log.error(str(error))
                self._shell.exit_status = 1

    def _required_folder(self) -> CheckpointFolder:
        if self._folder is None:
            raise InputError("there is nowhere to keep checkpoints; start with checkpoint_dir set")
        return self._folder

    async def _save(self) -> Path:
        folder = self._required_folder()
        content, share = self._dump(self.model), self._error_share()
        self.changed = False
        self._saving += 1
        try:
            return await self._worker.run(lambda: folder.save(content, share))
        except InputError:
            self.changed = True
            raise
        finally:
            self._saving -= 1

    async def _save_periodically(self) -> None:
        try:
            if self.changed:
                await self._save()
            self.problem = ""
        except InputError as error:
            self.problem = str(error)
            self._shell.warn("checkpoint", self.problem)

    async def _on_save(self, request: Any, response: Any) -> None:
        if RESERVED.fullmatch(request.name):
            raise InputError(f"the node keeps '{request.name}' itself; choose another name")
        if not request.name:
            response.message = f"saved {await self._save()}"
            return
        folder, content = self._required_folder(), self._dump(self.model)
        file, kept = await self._worker.run(lambda: folder.save_as(request.name, content))
        response.message = f"saved {file}" + (
            f"; the earlier one is kept as {kept}" if kept else ""
        )

    async def _on_load(self, request: Any, response: Any) -> None:
        file = self._required_folder().file(request.name)
        model = await self._worker.run(lambda: self._load(file))
        response.message = await self._replace(model, f"loaded {file}")

    async def _on_reset(self, request: Any, response: Any) -> None:
        response.message = await self._replace(self._fresh(), "started afresh")

    async def _replace(self, model: _Model, news: str) -> str:
        outgoing, self.model, self.changed = self.model, model, True
        self._on_replace()
        if folder := self._folder:
            # On disk before the answer, or a crash would bring the outgoing model back.
            contents = self._dump(outgoing), self._dump(model)
            kept, failure = await self._worker.run(lambda: folder.replace(*contents))
            news += f"; the previous model is {kept}" if kept else ""
            news += f"; not all of this may outlive a restart: {failure}" if failure else ""
        self._shell.log.info(news)
        return news
