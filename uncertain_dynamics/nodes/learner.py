"""The learner node: `sample` in, `prediction` out, with training on a worker thread."""

from collections import deque
from typing import Any

from rclpy.parameter import Parameter

from uncertain_dynamics import msg
from uncertain_dynamics.arrays import RejectedError
from uncertain_dynamics.dynamics.background import BackgroundTrainer
from uncertain_dynamics.dynamics.mlp import warm_up
from uncertain_dynamics.evaluation.offline import make_learner
from uncertain_dynamics.nodes.messages import flat, sample_from
from uncertain_dynamics.nodes.model_services import ModelServices
from uncertain_dynamics.nodes.parameters import declare
from uncertain_dynamics.nodes.shell import LOSSLESS, Shell
from uncertain_dynamics.nodes.switch import follow_switch


class LearnerNode(Shell):
    """Live, it predicts from the last complete model. In lockstep, it waits for the next."""

    NAME = "learner"
    UPSTREAM = "sampler"

    def __init__(self) -> None:
        super().__init__()
        self.configuration.require_online_preset()
        self._learning = self.configuration.learning_enabled
        groups = ("learner", "learning_enabled", "seed")
        declare(self.node, self.configuration, groups, {"learning_enabled": self._set_learning})
        self.log.info("loading the training kernel; the first start compiles it")
        warm_up()
        trained = self.node.create_guard_condition(self._on_trained)
        self._trainer = BackgroundTrainer(make_learner(self.configuration), trained.trigger)
        self._backlog: deque[Any] = deque()  # Only lockstep fills it, and replay then bounds it.
        self._accepted = 0
        self._publisher = self.node.create_publisher(msg.Prediction, "prediction", LOSSLESS)
        ModelServices(self.node, lambda: self._trainer.learner)
        follow_switch(self, "learning_enabled", self._on_switch)
        self._subscription = self.subscribe(msg.Sample, "sample", self._on_sample)
        self.log.info(f"learning with the {self._trainer.learner.preset} preset")

    def refresh_status(self) -> None:
        super().refresh_status()
        self.status.ready = self._subscription.get_publisher_count() > 0
        self.status.values = {
            "preset": self._trainer.learner.preset,
            "learning_enabled": self._learning,
            "model_version": self._trainer.learner.model_version,
            "accepted": self._accepted,
            "trainings": self._trainer.trainings,
            "merged_trainings": self._trainer.merged,
            "training_seconds": self._trainer.training_seconds,
        }

    def is_idle(self) -> bool:
        return not self._trainer.busy

    def close(self) -> None:
        self._trainer.close()
        super().close()

    def _on_switch(self, enabled: bool) -> None:
        if enabled != self._learning:
            self.node.set_parameters([Parameter("learning_enabled", value=enabled)])

    def _set_learning(self, enabled: bool) -> None:
        self._learning = enabled
        self.log.info("learning is resumed" if enabled else "learning is frozen")

    def _on_sample(self, message: Any) -> None:
        self._backlog.append(message)
        self._work_off_backlog()

    def _on_trained(self) -> None:
        self._trainer.collect()
        self.acknowledge()
        self._trainer.start()
        self._work_off_backlog()

    def _work_off_backlog(self) -> None:
        while self._backlog and not (self.configuration.lockstep and self._trainer.busy):
            self._handle(self._backlog.popleft())
            self._trainer.start()
            self.barrier.count()
            self.acknowledge()

    def _handle(self, message: Any) -> None:
        learner = self._trainer.learner
        ready, version = learner.ready, learner.model_version
        try:
            update = self._trainer.observe(sample_from(message), self._learning)
        except RejectedError as error:
            self.drop(error.reason, str(error))
            return
        self._publisher.publish(
            msg.Prediction(
                header=message.header,
                sample=message,
                acceleration=flat(update.prediction.mean),
                epistemic_std=flat(update.prediction.epistemic_std),
                std=flat(update.prediction.std),
                uncertainty=update.uncertainty,
                threshold=update.threshold,
                accepted=update.accepted,
                ready=ready,
                model_version=version,
            )
        )
        self.sent += 1
        self._accepted += update.accepted
