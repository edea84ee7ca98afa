"""Score the decision node's trust in the default learner, before each label is known.

Run `python -m benchmarks.trust` from the repository's root.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.decision.rollout_check import RolloutCheck
from uncertain_dynamics.decision.task_settings import DecisionSettings
from uncertain_dynamics.decision.tasks import TrustTask
from uncertain_dynamics.decision.trust_policy import Action, Advice
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.types import Sample


def advised(
    learner: DynamicsLearner, task: TrustTask, samples: Iterable[Sample]
) -> Iterator[Advice]:
    """Yield the advice on each sample, as the learner and decision nodes make it."""
    check = RolloutCheck()
    for sample in samples:
        ready, update = learner.ready, learner.learn_sample(sample)
        if update.shifted:
            task.policy.alarm()
        found = check.after(sample, update.prediction, learner) if ready else None
        parts = found or (sample.acceleration, None)
        yield task.observe(sample.velocity, sample.thrust, *parts)[0]


def trust_scores(source: str, timed: bool = True) -> dict[str, float]:
    """Return the shares of `PROCEED` and of right predictions, and the probability's scores.

    Those are its AUC, its Brier score, and that of the rate over the last 200 labels.
    """
    recording, settings = open_source(source, load_configuration())
    samples: list[Sample] = []
    read_dataset(recording, settings, samples.append)
    if not timed:
        samples = [sample._replace(motion=None) for sample in samples]
    learner = DynamicsLearner.for_signals(settings.signal_description(), settings.learner, 0)
    task = TrustTask(DecisionSettings.parse({}), 0, learner.n_velocities, learner.n_thrusters)
    labels, scored = [], []
    for advice in advised(learner, task, samples):
        if advice.probability is not None:
            proceeds = advice.action == Action.PROCEED
            scored.append((task.last_label, advice.probability, np.mean(labels[-200:]), proceeds))
        if task.last_label is not None:
            labels.append(task.last_label)
    truth, probability, base_rate, proceeded = np.array(scored).T
    return {
        "proceed": float(proceeded.mean()),
        "right": float(truth.mean()),
        "auc": float(roc_auc_score(truth, probability)),
        "brier": float(np.mean((truth - probability) ** 2)),
        "base_rate_brier": float(np.mean((truth - base_rate) ** 2)),
    }


if __name__ == "__main__":
    for has_time in (True, False):
        print("Dagon,", "with" if has_time else "without", "time", trust_scores("dagon", has_time))
