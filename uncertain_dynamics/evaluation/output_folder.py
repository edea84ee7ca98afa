"""Where a command writes its results, without losing any file that is there."""

from collections.abc import Callable, Sequence
from itertools import chain, filterfalse
from pathlib import Path

from uncertain_dynamics.checkpoints.folder import write_keeping
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.outputs import claim, may_replace, numbered, set_aside, write_result


class OutputFolder:
    """A folder that is made at once, so that a bad path fails before the work.

    `inputs` are the files and folders that `command` reads. `note` tells the user what was kept.
    """

    def __init__(
        self,
        path: Path,
        command: str,
        inputs: Sequence[Path] = (),
        note: Callable[[str], None] = print,
    ) -> None:
        self.path, self._command, self._note = path, command, note
        folders = [each.resolve() for each in inputs if each.is_dir()]
        self._inputs = [*inputs, *(file for folder in folders for file in folder.iterdir())]
        place = path.resolve()
        holds_logs = any(each.parent.resolve() == place for each in inputs)
        if place in folders or (holds_logs and set(folders) & set(place.parents)):
            raise InputError(
                f"{path} is a source, and results in it would be read as logs the next time; "
                "give --out another folder"
            )
        path.mkdir(parents=True, exist_ok=True)

    def file(self, name: str) -> Path:
        """Return the path for `name`, which is numbered if an input has that name."""
        wanted = self.path / name
        file = next(filterfalse(self._is_input, chain([wanted], numbered(wanted, "-"))))
        if file != wanted:
            self._note(f"{wanted} is an input and stays as it is; writing {file.name} instead")
        return file

    def write(self, name: str, content: bytes) -> Path:
        """Write a file in place of an earlier result. Anything else of that name is renamed."""
        if not may_replace(file := self.file(name), self._command):
            kept = set_aside(file).name
            self._note(f"{file} is no unchanged result of {self._command}, so it is kept as {kept}")
        write_result(file, content, self._command)
        return file

    def write_model(self, name: str, content: bytes) -> Path:
        """Write a checkpoint. A different one of that name is kept as replaced-NUMBER.ckpt."""
        if kept := write_keeping(file := self.file(name), content):
            self._note(f"the earlier {file} is kept as {kept.name}")
        claim(file, self._command)
        return file

    def _is_input(self, file: Path) -> bool:
        return file.exists() and any(each.exists() and file.samefile(each) for each in self._inputs)
