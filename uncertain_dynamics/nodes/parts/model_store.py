"""Keeps a node's model: resuming, periodic saves, and `~/save`, `~/load` and `~/reset`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from std_srvs.srv import Trigger

from uncertain_dynamics import srv
from uncertain_dynamics.checkpoints.folder import CheckpointFolder
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.runtime.services import serve
from uncertain_dynamics.nodes.runtime.shell import Shell

_Model = TypeVar("_Model")


class ModelStore(Generic[_Model]):
    """Without `checkpoint_dir` it touches no file.

    Attributes:
        model: The model in use.
        changed: Set it when the model has learnt, so that the next periodic save happens.
        problem: Why the latest save failed, if it did.
    """

    def __init__(
        self,
        shell: Shell,
        *,
        fresh: Callable[[], _Model],
        load: Callable[[Path], _Model],
        dump: Callable[[_Model], bytes],
        on_replace: Callable[[], None],
    ) -> None:
        self._shell, self._fresh, self._load, self._dump = shell, fresh, load, dump
        self._on_replace = on_replace
        self._worker = shell.worker()
        self.changed = False
        self.problem: str | None = None
        settings, resumed = shell.configuration, None
        self._folder: CheckpointFolder | None = None
        if settings.checkpoint_dir:
            self._folder = CheckpointFolder(
                settings.checkpoint_dir, shell.NAME, settings.checkpoints_kept
            )
            resumed = self._folder.resume(load, lambda text: shell.log.warning(text))
            shell.log.info(f"resumed from {resumed[1]}" if resumed else "no checkpoint to resume")
            group = MutuallyExclusiveCallbackGroup()
            shell.every(settings.checkpoint_period, self._save_periodically, group)
        self.model = resumed[0] if resumed else fresh()
        serve(shell.node, srv.Checkpoint, "save", self._on_save)
        serve(shell.node, srv.Checkpoint, "load", self._on_load)
        serve(shell.node, Trigger, "reset", self._on_reset)

    def save_at_shutdown(self) -> None:
        """Write what has been learnt since the last save."""
        self._worker.close()
        if self._folder and self.changed:
            try:
                self._shell.log.info(f"saved {self._folder.save(self._dump(self.model))}")
            except InputError as error:
                self._shell.log.error(str(error))

    def _required_folder(self) -> CheckpointFolder:
        if self._folder is None:
            raise InputError("there is nowhere to keep checkpoints; start with checkpoint_dir set")
        return self._folder

    async def _save(self, name: str = "", prune: bool = True) -> Path:
        folder, content = self._required_folder(), self._dump(self.model)
        self.changed = self.changed and bool(name)
        try:
            return await self._worker.run(lambda: folder.save(content, name, prune))
        except InputError:
            self.changed = True
            raise

    async def _save_periodically(self) -> None:
        try:
            if self.changed:
                await self._save()
            self.problem = None
        except InputError as error:
            self.problem = str(error)
            self._shell.warn("checkpoint", self.problem)

    async def _on_save(self, request: Any, response: Any) -> None:
        response.message = f"saved {await self._save(request.name)}"

    async def _on_load(self, request: Any, response: Any) -> None:
        file = self._required_folder().file(request.name)
        model = await self._worker.run(lambda: self._load(file))
        response.message = await self._replace(model, f"loaded {file}")

    async def _on_reset(self, request: Any, response: Any) -> None:
        response.message = await self._replace(self._fresh(), "started afresh")

    async def _replace(self, model: _Model, news: str) -> str:
        if self._folder:
            # Automatic checkpoints of the outgoing model will be pruned in time; this one stays.
            kept = await self._save(self._folder.next_name("replaced"))
            news += f"; the previous model is {kept}"
        self.model, self.changed = model, True
        self._on_replace()
        self._shell.log.info(news)
        return news
