"""Score `ShiftClassifier` beside river, one batch ahead, on one thread.

Run `python -m benchmarks.classifiers` from the repository's root, with UNCERTAIN_DYNAMICS_DATA set
for the real streams. It prints Markdown tables, and fails if a required figure is missed.
"""

import copy
import io
import os
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from river import forest, linear_model, multiclass, optim, preprocessing

from benchmarks.streams import checkerboard, moving_inputs, noisy
from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.classification import shift_streams as streams
from uncertain_dynamics.evaluation.classification.labelled_table import read_labelled
from uncertain_dynamics.evaluation.classification.oracles import WINDOW, oracle_accuracies
from uncertain_dynamics.evaluation.classification.prequential import (
    StreamResult,
    in_batches,
    pooled_scores,
    score_stream,
)
from uncertain_dynamics.evaluation.classification.shift_streams import boundary, labelled, rotating

SEEDS = range(10)
STEPS = [10, 20, 30]
LONG_RUN, STRETCH = 10_000, 1000

Check = tuple[str, bool]


class Case(NamedTuple):
    """One row of the table: a stream for each seed."""

    name: str
    streams: Sequence[list[tuple[Floats, Labels]]]
    n_classes: int = 2
    warm_up: int = 1
    optimum: float | None = None


class River:
    """A river model behind the calls that `score_stream` makes."""

    def __init__(self, model: Any, n_classes: int) -> None:
        self._model, self.classes = model, list(range(n_classes))

    def fit_features(self, inputs: Floats) -> None:
        pass

    def predict_proba(self, inputs: Floats) -> Floats:
        answers = [self._model.predict_proba_one(dict(enumerate(row))) for row in inputs.tolist()]
        return np.array([[answer.get(name, 0.0) for name in self.classes] for answer in answers])

    def learn_many(self, inputs: Floats, labels: Labels) -> None:
        for row, label in zip(inputs.tolist(), labels.tolist(), strict=True):
            self._model.learn_one(dict(enumerate(row)), label)


def _logistic(n_classes: int, seed: int) -> River:
    model = linear_model.LogisticRegression(optim.SGD(0.1))
    if n_classes > 2:
        model = multiclass.OneVsRestClassifier(model)
    return River(preprocessing.StandardScaler() | model, n_classes)


CONTENDERS: dict[str, Callable[[int, int], Any]] = {
    "adaptive": lambda n_classes, seed: ShiftClassifier(range(n_classes), seed=seed),
    "paper": lambda n_classes, seed: ShiftClassifier(range(n_classes), "paper", seed),
    "forest": lambda n_classes, seed: River(forest.ARFClassifier(seed=seed), n_classes),
    "logistic": _logistic,
}


def _synthetic(name: str, concept: streams.Concept, **options: Any) -> Case:
    drawn = [list(rotating(concept, seed, **options)) for seed in SEEDS]
    optimum = np.mean([streams.optimal_accuracies(stream[1:]) for stream in drawn])
    return Case(name, [labelled(stream) for stream in drawn], optimum=float(optimum))


def _cases() -> Iterator[Case]:
    yield _synthetic("rotating", boundary)
    yield _synthetic("gradual", boundary, gradual=True)
    yield _synthetic("batches of 20", boundary, rows=20)
    yield _synthetic("checkerboard", checkerboard, rows=50)
    folder = os.getenv("UNCERTAIN_DYNAMICS_DATA")
    if not folder:
        print(
            "UNCERTAIN_DYNAMICS_DATA is not set, so the real streams are left out", file=sys.stderr
        )
        return
    for name, warm_up in (("elec", 5), ("weather", 5), ("keystroke", 1)):
        table = read_labelled(Path(folder) / "drift" / f"{name}.csv")
        yield Case(name, [in_batches(table.inputs, table.labels, 200)], len(table.classes), warm_up)


def _run(case: Case) -> tuple[dict[str, list[StreamResult]], dict[str, float]]:
    """Return each contender's runs and CPU seconds. Taking turns evens out the load."""
    runs: dict[str, list[StreamResult]] = {name: [] for name in CONTENDERS}
    seconds = dict.fromkeys(CONTENDERS, 0.0)
    for seed, stream in enumerate(case.streams):
        for name, make in CONTENDERS.items():
            model, start = make(case.n_classes, seed), time.process_time()
            runs[name].append(score_stream(model, stream, case.warm_up))
            seconds[name] += time.process_time() - start
    return runs, seconds


def accuracy_table() -> Iterator[Check]:
    """Print accuracy, calibration and time for every stream."""
    required = {
        "batches of 20": 0.89,
        "checkerboard": 0.805,
        "elec": 0.773,
        "weather": 0.80,
        "keystroke": 0.95,
    }
    heads = [*CONTENDERS, "window GP", "optimum", "ECE adaptive", "ECE forest"]
    heads += ["ms adaptive", "ms paper", "ms forest", "forest / adaptive"]
    print("| Stream |", " | ".join(heads), "|\n|" + "---|" * (1 + len(heads)))
    for case in _cases():
        runs, seconds = _run(case)
        scores = {name: pooled_scores(each) for name, each in runs.items()}
        hits = {name: each["accuracy"] for name, each in scores.items()}
        cells = [f"{100 * each:.2f}" for each in hits.values()]
        if case.optimum:
            window = np.mean([oracle_accuracies(stream, WINDOW) for stream in case.streams])
            cells += [f"{100 * window:.2f}", f"{100 * case.optimum:.2f}"]
        else:
            cells += ["", ""]
        cells += [f"{scores[name]['ece']:.3f}" for name in ("adaptive", "forest")]
        batches, speed_up = sum(map(len, case.streams)), seconds["forest"] / seconds["adaptive"]
        cells += [
            f"{1e3 * seconds[name] / batches:.1f}" for name in ("adaptive", "paper", "forest")
        ]
        print(f"| {case.name} |", " | ".join(cells), f"| {speed_up:.1f} |", flush=True)

        if case.name in required:
            yield f"{case.name}: accuracy", hits["adaptive"] >= required[case.name]
        if case.name in ("rotating", "checkerboard", "elec", "weather"):
            yield f"{case.name}: calibration", scores["adaptive"]["ece"] <= 0.02
        if case.name == "batches of 20":
            yield "small batches: faster than the forest", speed_up > 1
        if case.name == "rotating":
            for preset in ("adaptive", "paper"):
                yield f"{preset}: near the optimum", hits[preset] >= case.optimum - 0.019
                yield f"{preset}: above the window GP", hits[preset] >= window + 0.015
            yield "alarms at the steps", all(run.alarms == STEPS for run in runs["adaptive"])
            yield "3 times as fast as the forest", speed_up >= 3


def alarm_table() -> Iterator[Check]:
    """Print the alarms with steps of π/4, and with the concept fixed."""
    print("\n| Stream | Batches | Steps | Alarmed in their own batch | Other alarms |")
    print("|---|---|---|---|---|")
    for case in islice(_cases(), 4):
        if case.name != "gradual":
            alarms = [
                at for each in case.streams for at in score_stream(ShiftClassifier(), each).alarms
            ]
            prompt, batches = sum(at in STEPS for at in alarms), sum(map(len, case.streams))
            steps = len(STEPS) * len(SEEDS)
            print(f"| {case.name} | {batches} | {steps} | {prompt} | {len(alarms) - prompt} |")
    quiet = {
        "stationary, noisy labels, batches of 20": [noisy(0, rows=20, batches=3000)],
        "covariate shift": [moving_inputs(seed) for seed in SEEDS],
    }
    for name, drawn in quiet.items():
        runs = [score_stream(ShiftClassifier(), labelled(stream)) for stream in drawn]
        batches, count = sum(len(run.reports) for run in runs), sum(len(run.alarms) for run in runs)
        print(f"| {name} | {batches} | 0 | | {count} |", flush=True)
        yield f"{name}: alarms", count <= (batches / 1000 if "stationary" in name else 0)


def _held_bytes(classifier: ShiftClassifier) -> int:
    """Return the size of a copy. Tracing the original would miss the arrays of older experts."""
    tracemalloc.start()
    twin = copy.deepcopy(classifier)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del twin
    return held


def flatness_table() -> Iterator[Check]:
    """Print time, memory and alarms at the start and the end of a long stationary run."""
    print("\n| Batches | ms per batch | Held, kB | Checkpoint, kB | Experts | Alarms so far |")
    print("|---|---|---|---|---|---|")
    classifier, alarms, stretches = ShiftClassifier(), 0, []
    stream = rotating(boundary, 0, batches=LONG_RUN, batches_per_step=LONG_RUN)
    for first in range(0, LONG_RUN, STRETCH):
        times = []
        for batch in islice(stream, STRETCH):
            start = time.process_time()
            classifier.predict_proba(batch.inputs)
            report = classifier.learn_many(batch.inputs, batch.labels)
            times.append(time.process_time() - start)
            alarms += report.shifted
        held = _held_bytes(classifier)
        file = io.BytesIO()
        classifier.save(file)
        stretches.append((1e3 * np.median(times), held / 1e3, file.tell() / 1e3))
        if first in (0, LONG_RUN // 2, LONG_RUN - STRETCH):
            figures = "{:.2f} | {:.0f} | {:.0f}".format(*stretches[-1])
            print(f"| {first}-{first + STRETCH} | {figures} | {len(report.weights)} | {alarms} |")
    time_growth, *memory_growth = np.divide(stretches[-1], stretches[0])
    yield "flat time", time_growth < 1.5
    yield "flat memory", max(memory_growth) < 1.05
    yield "stationary: alarms", alarms <= LONG_RUN / 1000


def main() -> None:
    # Imports and first calls are not part of any batch.
    for make in CONTENDERS.values():
        score_stream(make(2, 0), labelled(rotating(boundary, 0, batches=2)))
    checks = [*accuracy_table(), *alarm_table(), *flatness_table()]
    if missed := [name for name, met in checks if not met]:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
