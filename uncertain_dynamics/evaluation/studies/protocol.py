"""The thesis's protocol: offer the training rows in order, and score the model after each."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.studies.methods import Method, Preset, make_method, new_learner
from uncertain_dynamics.recordings.dataset import Dataset

# The thesis fills its buffer with these rows, and counts neither their errors nor their use.
WARM_UP = 100
_FEWEST_SAMPLES = 200  # 120 of them are for training


@dataclass(frozen=True)
class Run:
    """One method with one seed. `method` is a baseline's name, or else the preset's."""

    method: str
    settings: LearnerSettings
    seed: int


@dataclass(frozen=True)
class History:
    """What a run did at each of the n training rows.

    Attributes:
        mse: On the scoring rows, after learning that row, (n,).
        r2: Likewise, (n,).
        uncertainty: Of that row, before learning it, (n,); not finite where there is none.
        accepted: Whether it was learnt, (n,).
        stored: The inputs in the buffer at the end, (k, inputs).
        cpu_seconds: For the whole run, scoring included.
    """

    mse: Floats
    r2: Floats
    uncertainty: Floats
    accepted: NDArray[np.bool_]
    stored: Floats
    cpu_seconds: float

    @property
    def cumulative_mse(self) -> float:
        """The sum of `mse` over every step after the warm-up, skipped ones too."""
        return float(self.mse[WARM_UP:].sum())

    @property
    def points_used(self) -> int:
        """Rows accepted after the warm-up."""
        return int(self.accepted[WARM_UP:].sum())


def split(data: Dataset) -> tuple[Dataset, Dataset, Dataset]:
    """Return the training, validation and test rows of a recording that is long enough."""
    if len(data) < _FEWEST_SAMPLES:
        raise InputError(
            f"a study needs {_FEWEST_SAMPLES} samples and the source has {len(data)}; give it a "
            "longer recording or a higher sample_rate"
        )
    return data.thesis_split()


def perform(run: Run, train: Dataset, test: Dataset) -> History:
    """Learn `train` from scratch, scored on `test`."""
    if run.settings.admission != "none":
        return follow(make_method(run.method, run.settings, run.seed, train), train, test)
    started = time.thread_time()
    learner = new_learner(run.settings, run.seed, train)
    learner.fit(train.velocity, train.thrust, train.acceleration, context=train.context)
    predicted, rows = Preset(learner).predict(test), len(train)
    return History(
        mse=np.full(rows, scores.mse(test.acceleration, predicted)),
        r2=np.full(rows, scores.r2(test.acceleration, predicted)),
        uncertainty=np.full(rows, np.nan),
        accepted=np.ones(rows, bool),
        stored=train[:0].inputs,
        cpu_seconds=time.thread_time() - started,
    )


def follow(method: Method, train: Dataset, test: Dataset) -> History:
    """Offer each row of `train` to `method`. Only a model that has changed is scored again."""
    started = time.thread_time()
    steps, curve = [], np.empty((len(train), 2))
    score, scored_version = scores.scorer(test.acceleration), None
    # Runs share the cores, and the thread's own clock must see all of the work.
    with threadpool_limits(1):
        for row in range(len(train)):
            steps.append(method.learn(train[row : row + 1]))
            changed, scored_version = method.version != scored_version, method.version
            curve[row] = score(method.predict(test)) if changed else curve[row - 1]
    accepted, uncertainty = map(np.array, zip(*steps, strict=True))
    mse, r2 = curve.T.copy()
    seconds = time.thread_time() - started
    return History(mse, r2, uncertainty, accepted, method.stored, seconds)
