"""The classes that a classifier was given, and the check of labels against them."""

from collections.abc import Iterable
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError

Label: TypeAlias = str | int | float | bool

MOST_CLASSES = 256


class Classes:
    """`names`: distinct numbers or strings, as plain Python values that a checkpoint can hold."""

    def __init__(self, classes: Iterable[Any]) -> None:
        if isinstance(classes, str | bytes | set | frozenset) or not isinstance(classes, Iterable):
            raise InputError(f"classes is {classes!r}; give a list of labels, such as [0, 1]")
        self.names: list[Label] = []
        for name in classes:
            name = name.item() if isinstance(name, np.generic) else name
            if not isinstance(name, str | int) and not (isinstance(name, float) and isfinite(name)):
                raise InputError(f"class {name!r} is not a string or a finite number; rename it")
            if name in self.names:
                raise InputError(f"class {name!r} is listed twice; list each once")
            if len(self.names) == MOST_CLASSES:
                raise InputError(f"there are more than {MOST_CLASSES} classes; merge some")
            self.names.append(name)
        if len(self.names) < 2:
            raise InputError(f"classes is {self.names}; list at least two")
        self._indices = {name: index for index, name in enumerate(self.names)}

    def including(self, labels: ArrayLike, rows: int) -> "Classes":
        """Return the classes with each new label appended, in order of appearance."""
        try:
            distinct = dict.fromkeys(_as_array(labels, rows))
        except TypeError as error:
            raise RejectedError("unknown_label", f"a label is no number or text: {error}") from None
        new = [label for label in distinct if label not in self._indices]
        return Classes([*self.names, *new]) if new else self

    def indices(self, labels: ArrayLike, rows: int) -> Labels:
        """Return each label's place among the classes, (rows,)."""
        array = _as_array(labels, rows)
        try:
            return np.array([self._index(label) for label in array], np.intp)
        except (KeyError, TypeError) as error:
            known = ", ".join(map(repr, self.names[:10])) + (", ..." * (len(self.names) > 10))
            raise RejectedError(
                "unknown_label",
                f"unknown label {error}; the classes are {known}. Set new_classes to add to them",
            ) from None

    def _index(self, label: Any) -> int:
        # `classify` names its classes by a table's text, so 1 and 1.0 may stand for "1".
        if label not in self._indices and isinstance(label, int | float | np.number | np.bool_):
            label = text if (text := str(label).removesuffix(".0")) in self._indices else label
        return self._indices[label]


def _as_array(labels: ArrayLike, rows: int) -> NDArray[np.object_]:
    # As objects, so that numbers do not turn into strings beside them.
    array = np.asarray(labels, dtype=object)
    if array.shape != (rows,):
        raise RejectedError(
            "wrong_size", f"y has shape {array.shape}; expected ({rows},), a label for each row"
        )
    return array
