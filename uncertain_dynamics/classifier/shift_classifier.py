"""The public classifier."""

import copy
from collections.abc import Callable, Iterable
from math import inf, log
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.checkpoints.archive import File, read_checkpoint, write_checkpoint
from uncertain_dynamics.checkpoints.codec import State, decode, encode
from uncertain_dynamics.classifier.adaptive.ensemble import AdaptiveEnsemble
from uncertain_dynamics.classifier.dirichlet import Likelihood
from uncertain_dynamics.classifier.extractors.fitting import (
    BUILT_IN,
    Encoder,
    Transformer,
    train_encoder,
)
from uncertain_dynamics.classifier.labels import Classes, Label
from uncertain_dynamics.classifier.migrations import MIGRATIONS
from uncertain_dynamics.classifier.run_length import Report
from uncertain_dynamics.classifier.settings import DEFAULT_PRESET, ClassifierSettings
from uncertain_dynamics.core.arrays import Floats, RejectedError, checked, whole_number
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.core.threads import one_blas_thread

if TYPE_CHECKING:
    from uncertain_dynamics.classifier.paper.ensemble import PaperEnsemble

MOST_FEATURES = 256  # After the extractor.
MOST_RAW_FEATURES = 16_384
MOST_BATCH_CELLS = 2_000_000  # Rows times features, or rows times classes.
MOST_BATCH_ROWS = 100_000
_ROWS_AT_ONCE = 2048
_RULED_OUT = -1e9  # Finite, so that the evidence decides if a prior rules out every expert.

Prior = Callable[[int], float]
_Ensemble: TypeAlias = "AdaptiveEnsemble | PaperEnsemble"


class ShiftClassifier:
    """Classifies a stream whose concept shifts, batch by batch, and keeps no past example.

    Calls are synchronous, and a seed fixes the result. Bad input raises ValueError and changes
    nothing.

    Args:
        classes: Every label that may occur: numbers or strings. With `new_classes=True`, at least
            two of them; any other is appended to `.classes` when it first occurs.
        preset: `adaptive` or `paper`. Keyword arguments override its settings.
        extractor: None, `pca`, `vae`, or any fitted object with `transform`.
        prior: Maps an expert's age in batches (0: the newest) to a relative weight, at least 0.

    >>> classifier = ShiftClassifier(classes=["left", "right"])
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    >>> classifier.learn_many(X, np.where(X[:, 0] < 0, "left", "right")).shifted
    False
    >>> classifier.predict_proba([[0.8, 0.0]]).round().tolist()
    [[0.0, 1.0]]
    >>> classifier.learn_many(X, np.where(X[:, 1] < 0, "left", "right")).shifted
    True
    """

    def __init__(
        self,
        classes: Iterable[Any] = (0, 1),
        preset: str = DEFAULT_PRESET,
        seed: int = 0,
        extractor: str | Transformer | None = None,
        prior: Prior | None = None,
        **overrides: Any,
    ) -> None:
        self._classes = Classes(classes)
        self._settings = ClassifierSettings.parse({"preset": preset, **overrides})
        if prior is not None and not callable(prior):
            raise InputError("prior must be a function from an expert's age to its weight")
        self._seed, self._prior = whole_number("seed", seed, least=0), prior
        self._extractor_name, self._extractor = _named(extractor)
        if preset == "paper":
            require("gpytorch", "the paper preset", "torch")
        if self._extractor_name == "vae":
            require("torch", "the vae extractor", "torch")
        self._ensemble: _Ensemble | None = None
        self._n_features: int | None = None
        self._columns: list[str] = []
        self._n_extracted = 0
        self._ready = False

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of the columns of `predict_proba`."""
        return list(self._classes.names)

    @property
    def preset(self) -> str:
        """The name of the preset."""
        return self._settings.preset

    @property
    def ready(self) -> bool:
        """Whether a batch has been learnt. Until then `predict_proba` is uniform."""
        return self._ready

    @property
    def n_features(self) -> int | None:
        """The number of columns of X, or None until the features are fixed."""
        return self._n_features

    def fit_features(self, X: ArrayLike, y: ArrayLike | None = None) -> "ShiftClassifier":
        """Train the extractor and lay out the grid on initial rows, (n, features).

        It learns no labels. Without this call, the first batch serves.
        """
        if self._ready:
            raise InputError("the features are fixed once learning starts; make a new classifier")
        rows = _checked_rows(X, None)
        if y is not None:
            self._classes_with(y, len(rows)).indices(y, len(rows))
        with one_blas_thread:
            self._extractor, self._ensemble, inputs = self._started(rows)
        self._columns = _column_names(X)
        self._n_features, self._n_extracted = rows.shape[1], inputs.shape[1]
        return self

    def learn_many(self, X: ArrayLike, y: ArrayLike) -> Report:
        """Learn one batch: rows, (n, features), and their labels, (n,)."""
        rows = self._rows(X)
        classes = self._classes_with(y, len(rows))
        width = max(min(rows.shape[1], MOST_FEATURES), len(classes.names))
        most = min(MOST_BATCH_ROWS, MOST_BATCH_CELLS // width)
        if not 1 <= len(rows) <= most:
            raise RejectedError("wrong_size", f"the batch has {len(rows)} rows; give 1 to {most}")
        labels = classes.indices(y, len(rows))
        with one_blas_thread:
            if self._ensemble is None:
                extractor, ensemble, inputs = self._started(rows)
            else:
                extractor, ensemble = self._extractor, self._ensemble
                inputs = _extract(extractor, rows, self._n_extracted)
            if added := len(classes.names) - len(self._classes.names):
                ensemble = copy.deepcopy(ensemble)  # The batch may yet be refused.
                ensemble.add_classes(added)
            report = ensemble.learn(inputs, labels, self._log_prior if self._prior else None)
        self._extractor, self._ensemble, self._ready = extractor, ensemble, True
        self._classes, self._columns = classes, self._columns or _column_names(X)
        self._n_features, self._n_extracted = rows.shape[1], inputs.shape[1]
        return report

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probabilities, (n, classes), for rows, (n, features)."""
        rows = self._rows(X)
        n_classes = len(self._classes.names)
        probabilities = np.full((len(rows), n_classes), 1 / n_classes)
        if self._ready and self._ensemble:
            with one_blas_thread:
                for first in range(0, len(rows), _ROWS_AT_ONCE):
                    part = slice(first, first + _ROWS_AT_ONCE)
                    inputs = _extract(self._extractor, rows[part], self._n_extracted)
                    probabilities[part] = self._ensemble.predict(inputs)
        return probabilities

    def save(self, file: File) -> None:
        """Write the whole state, but for a foreign extractor and a prior, which are code."""
        write_checkpoint(file, "classifier", self.state())

    @classmethod
    def load(
        cls, file: File | bytes, extractor: Transformer | None = None, prior: Prior | None = None
    ) -> "ShiftClassifier":
        """Resume exactly where `save` left off. Pass a foreign extractor or a prior again."""
        return read_checkpoint(
            file, "classifier", lambda state: cls.from_state(state, extractor, prior), MIGRATIONS
        )

    def state(self) -> State:
        """Return what `save` writes, for a checkpoint that holds more than the classifier."""
        return {
            "classes": self.classes,
            "settings": self._settings.model_dump(),
            "seed": self._seed,
            "has_prior": self._prior is not None,
            "extractor": self._extractor_name,
            "encoder": encode(self._extractor) if isinstance(self._extractor, Encoder) else None,
            "n_features": self._n_features,
            "columns": self._columns,
            "n_extracted": self._n_extracted,
            "ready": self._ready,
            "ensemble": encode(self._ensemble) if self._ensemble else None,
        }

    @classmethod
    def from_state(
        cls, state: State, extractor: Transformer | None = None, prior: Prior | None = None
    ) -> "ShiftClassifier":
        """Rebuild a `state()`."""
        name = state["extractor"]
        if name == "foreign" and extractor is None:
            raise InputError("it was saved with your own extractor; pass it again as extractor=")
        if name != "foreign" and extractor is not None:
            raise InputError("it was saved without an extractor of yours; leave out extractor=")
        if state["has_prior"] and prior is None:
            raise InputError("it was saved with a prior; pass it again as prior=")
        if name != "foreign" and state["encoder"]:
            extractor = decode(Encoder, state["encoder"], features=state["n_features"])
        classifier = cls(
            state["classes"],
            seed=state["seed"],
            extractor=name if extractor is None else extractor,
            prior=prior,
            **state["settings"],
        )
        classifier._extractor_name = name
        if state["ensemble"] is not None:
            classifier._resume(state)
        return classifier

    @one_blas_thread
    def _resume(self, state: State) -> None:
        self._n_features, self._n_extracted = int(state["n_features"]), int(state["n_extracted"])
        self._ready, self._columns = bool(state["ready"]), list(state.get("columns", ()))
        self._ensemble = decode(
            _ensemble_of(self.preset),
            state["ensemble"],
            settings=self._settings,
            seed=self._seed,
            likelihood=self._likelihood(),
            classes=len(self._classes.names),
            features=self._n_extracted,
        )

    def _rows(self, X: ArrayLike) -> Floats:
        names = _column_names(X)
        if names and self._columns and names != self._columns:
            raise RejectedError("wrong_size", f"X has the columns {names}; give {self._columns}")
        return _checked_rows(X, self._n_features)

    def _likelihood(self) -> Likelihood:
        return Likelihood(len(self._classes.names), self._settings.concentration)

    def _classes_with(self, labels: ArrayLike, rows: int) -> Classes:
        if self._settings.new_classes:
            return self._classes.including(labels, rows)
        return self._classes

    def _started(self, rows: Floats) -> tuple[Transformer | None, _Ensemble, Floats]:
        """Return the extractor, an empty ensemble and the extracted rows, changing nothing."""
        if not len(rows):
            raise RejectedError("wrong_size", "X has no rows; give at least one")
        extractor = self._extractor
        if self._extractor_name in BUILT_IN:
            components = self._settings.components
            extractor = train_encoder(self._extractor_name, rows, components, self._seed)
        inputs = _extract(extractor, rows, None)
        if inputs.shape[1] > MOST_FEATURES:
            raise InputError(
                f"{inputs.shape[1]} features exceed the limit of {MOST_FEATURES}; "
                "reduce them, for example with extractor='pca'"
            )
        kind, likelihood = _ensemble_of(self.preset), self._likelihood()
        return extractor, kind.around(inputs, likelihood, self._settings, self._seed), inputs

    def _log_prior(self, age: int) -> float:
        weight: object = self._prior(age) if self._prior else 1.0
        if not isinstance(weight, Real | np.bool_) or not 0 <= float(weight) < inf:
            raise InputError(f"prior({age}) is {weight!r}; it must be a finite number, at least 0")
        return log(float(weight)) if weight else _RULED_OUT


def _ensemble_of(preset: str) -> type[_Ensemble]:
    if preset == "paper":
        from uncertain_dynamics.classifier.paper.ensemble import PaperEnsemble  # It needs torch.

        return PaperEnsemble
    return AdaptiveEnsemble


def _named(extractor: str | Transformer | None) -> tuple[str | None, Transformer | None]:
    if extractor is None or (isinstance(extractor, str) and extractor in ("none", *BUILT_IN)):
        return None if extractor == "none" else extractor, None
    if isinstance(extractor, str) or not callable(getattr(extractor, "transform", None)):
        raise InputError(
            f"unknown extractor {extractor!r}; use pca, vae, or a fitted object with transform"
        )
    return "foreign", extractor


def _column_names(table: ArrayLike) -> list[str]:
    """Return a data frame's headings. An array has none."""
    return [name for name in getattr(table, "columns", ()) if isinstance(name, str)]


def _checked_rows(values: ArrayLike, width: int | None, name: str = "X") -> Floats:
    if width is None:
        try:
            shape = np.shape(values)
        except ValueError:
            raise RejectedError("wrong_size", f"the rows of {name} differ in length") from None
        if len(shape) != 2 or not 1 <= shape[1] <= MOST_RAW_FEATURES:
            raise RejectedError(
                "wrong_size",
                f"{name} has shape {shape}; expected (n, features), "
                f"with 1 to {MOST_RAW_FEATURES} features",
            )
        width = shape[1]
    # Sums round alike whatever the caller's memory layout.
    return np.ascontiguousarray(checked(name, values, width, (2,)))


def _extract(extractor: Transformer | None, rows: Floats, width: int | None) -> Floats:
    if extractor is None:
        return rows
    inputs = _checked_rows(extractor.transform(rows.copy()), width, "the extractor's output")
    if len(inputs) != len(rows):
        raise InputError(f"the extractor gave {len(inputs)} rows for {len(rows)}; it must keep all")
    return inputs
