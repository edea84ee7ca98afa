"""Score the decision node's trust in the default learner, on Dagon, before each label is known.

Run `python -m benchmarks.trust` from the repository's root.
"""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.trials import learn, new_learner, read_log
from uncertain_dynamics.decision.task_settings import DecisionSettings
from uncertain_dynamics.decision.tasks import TrustTask
from uncertain_dynamics.recordings.dataset import Dataset


def trust_scores(log: Dataset) -> dict[str, float]:
    """Return the AUC, the Brier score, and that of the rate over the last 200 labels."""
    sizes = log.velocity.shape[1], log.thrust.shape[1]
    task, labels, scored = TrustTask(DecisionSettings.parse({}), 0, *sizes), [], []
    for row, update in enumerate(learn(new_learner(log), log)):
        predicted = update.prediction.mean if np.isfinite(update.prediction.std).all() else None
        sample = log.velocity[row], log.thrust[row], log.acceleration[row]
        advice, _ = task.observe(*sample, predicted)
        if advice.probability is not None:
            scored.append((task.last_label, advice.probability, np.mean(labels[-200:])))
        if task.last_label is not None:
            labels.append(task.last_label)
    truth, probability, base_rate = np.array(scored).T
    return {
        "auc": float(roc_auc_score(truth, probability)),
        "brier": float(np.mean((truth - probability) ** 2)),
        "base_rate_brier": float(np.mean((truth - base_rate) ** 2)),
    }


if __name__ == "__main__":
    print(trust_scores(read_log("dagon")))
