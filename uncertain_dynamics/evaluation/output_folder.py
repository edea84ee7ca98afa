"""Where a command writes its results, without losing an input or an earlier model."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from uncertain_dynamics.checkpoints.archive import write_atomically
from uncertain_dynamics.checkpoints.folder import keep_displaced
from uncertain_dynamics.core.errors import InputError


class OutputFolder:
    """A folder that is made at once, so that a bad path fails before the work.

    `inputs` are the files and folders that the command reads. `note` tells the user what was kept.
    """

    def __init__(
        self, path: Path, inputs: Sequence[Path] = (), note: Callable[[str], None] = print
    ) -> None:
        self.path, self._note = path, note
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
        wanted = file = self.path / name
        numbers = count(1)
        while file.exists() and any(each.exists() and file.samefile(each) for each in self._inputs):
            file = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
        if file != wanted:
            self._note(f"{wanted} is an input and stays as it is; writing {file.name} instead")
        return file

    def write(self, name: str, content: bytes) -> Path:
        """Write a file, in place of an earlier result of that name."""
        write_atomically(file := self.file(name), content)
        return file

    def write_model(self, name: str, content: bytes) -> Path:
        """Write a checkpoint. A different one of that name is kept as replaced-NUMBER.ckpt."""
        file = self.file(name)
        if file.is_file() and file.read_bytes() != content:
            self._note(f"the earlier {file} is kept as {keep_displaced(file).name}")
        write_atomically(file, content)
        return file
