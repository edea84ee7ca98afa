"""The learner node: samples in, `prediction` and `shift` out, with training on a worker thread."""

import math
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rclpy.parameter import Parameter

from uncertain_dynamics import msg
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.worker import Worker
from uncertain_dynamics.decision.rollout_check import RolloutCheck, RolloutError
from uncertain_dynamics.dynamics.interface import Install
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation.live_scores import RecentError
from uncertain_dynamics.nodes.parts.alarms import Alarms
from uncertain_dynamics.nodes.parts.model_services import ModelServices
from uncertain_dynamics.nodes.parts.model_store import ModelStore
from uncertain_dynamics.nodes.parts.samples import SampleInput, from_message, plain_part
from uncertain_dynamics.nodes.parts.vehicle_reports import VehicleReports
from uncertain_dynamics.nodes.runtime.messages import flat
from uncertain_dynamics.nodes.runtime.run_folder import latest_save
from uncertain_dynamics.nodes.runtime.shell import Shell, rollout_topic
from uncertain_dynamics.nodes.runtime.switch import follow_switch


class LearnerNode(Shell):
    """A DynamicsLearner that predicts on the executor and trains on a worker thread.

    One training runs at a time. Live, samples are predicted from the last complete model, and those
    accepted meanwhile share the next training. In lockstep, they wait for it.
    """

    NAME = "learner"
    UPSTREAM = "sampler"
    SETTINGS = ("learner", "learning_enabled", "seed", "checkpoint")

    def __init__(self) -> None:
        super().__init__()
        self._learning = self.configuration.learning_enabled
        # The topics come first, so that samples wait in their queue while the model compiles, and
        # their predictions then find the listeners linked.
        self._samples = SampleInput(self, self._on_sample)
        self._by_rollout = self.publisher(msg.Prediction, rollout_topic(self.node))
        self._publisher = self.publisher(msg.Prediction, "prediction")
        self._alarms = Alarms(self)
        self._store = ModelStore(
            self,
            fresh=self._fresh,
            load=self._load,
            dump=DynamicsLearner.to_bytes,
            on_replace=self._on_replace,
            error_share=self._error_share,
        )
        self._trained = self.node.create_guard_condition(self._on_trained)
        self._trainer: Worker[Install] = Worker(self._trained.trigger)
        self._trainings = self._merged = self._accepted_in_training = 0
        self._training_since = self._training_seconds = 0.0
        self._backlog: deque[Any] = deque()  # Only lockstep fills it, and replay then bounds it.
        self._accepted = 0
        self._start_scores()
        ModelServices(self, lambda: self._store.model)
        self._reports = VehicleReports(self, lambda: self._store.model, self._store.save_soon)
        self._saved: dict[str, Any] = {}
        if self.configuration.checkpoint_dir:
            self._find_save()
            self.every(1.0, self._find_save)
        follow_switch(self, "learning_enabled", self._on_switch)
        self.log.info(f"learning with the {self._store.model.preset} preset")

    def settled(self, given: Configuration) -> Configuration:
        given.require_online_preset()
        return given

    def switches(self) -> dict[str, Callable[[bool], None]]:
        return {"learning_enabled": self._set_learning}

    def refresh_status(self) -> None:
        self.status.ready = self._samples.connected
        self.status.problems = [self._reports.fault, self._store.problem]
        if self._learning and self._store.read_only:
            self.status.problems.append("checkpoint_dir is read-only, so nothing learnt is saved")
        if self.warned_recently("diverged"):
            self.status.problems.append("training diverged, and was rolled back")
        self.status.caveat = self._reports.unwatched
        self.status.values = {
            "preset": self._store.model.preset,
            "learning_enabled": self._learning,
            "model_version": self._store.model.model_version,
            "accepted": self._accepted,
            "trainings": self._trainings,
            "merged_trainings": self._merged,
            "training_seconds": self._training_seconds,
            "rollbacks": self._rollbacks,
            "alarms": self._alarms.count,
            "shift_probability": self._alarms.probability,
            "rollout_error": self._rollout_error.speed,
            **self._saved,
        } | self._reports.values()

    def is_idle(self) -> bool:
        return not self._trainer.busy

    def close(self) -> None:
        self._trainer.close()
        self._store.save_at_shutdown()
        super().close()

    def _fresh(self) -> DynamicsLearner:
        settings = self.configuration
        signals = settings.signal_description()
        return self._prepared(DynamicsLearner.for_signals(signals, settings.learner, settings.seed))

    def _load(self, file: Path) -> DynamicsLearner:
        learner = DynamicsLearner.load(file)
        learner.require_signals(signals := self.configuration.signal_description(), file)
        learner = learner.restated(signals)
        if learner.settings != self.configuration.learner:
            self.log.warning(f"{file} keeps its own learner settings ({learner.preset} preset)")
        return self._prepared(learner)

    def _prepared(self, learner: DynamicsLearner) -> DynamicsLearner:
        learner.signals = self.configuration.signal_description()
        learner.warm_up()  # Compiling at the first sample would stall the vehicle's predictions.
        return learner

    def _find_save(self) -> None:
        file, age = latest_save(self.configuration.checkpoint_dir) or (None, 0.0)
        self._saved = {"checkpoint": file and str(file), "checkpoint_age": round(age, 1)}

    def _error_share(self) -> float:
        score = self._store.model.rollout_score
        return self._one_step.share if math.isnan(score) else score

    def _start_scores(self) -> None:
        self._one_step, self._check = RecentError(), RolloutCheck()
        self._rollout_error, self._rollbacks = RolloutError(), self._store.model.rollbacks

    def _on_replace(self) -> None:
        self._trainer.close()
        self._trainer = Worker(self._trained.trigger)
        self._start_scores()
        self._reports.introduce_model()
        self._work_off_backlog()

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
        if not self._trainer.done:
            return  # The model that was trained has been replaced.
        install = self._trainer.collect()
        install()
        self._trainings += 1
        self._training_seconds = time.monotonic() - self._training_since
        self._store.changed = True
        if self._store.model.rollbacks > self._rollbacks:
            self._rollbacks = self._store.model.rollbacks
            self.warn("diverged", "training diverged; the last good model stays")
        self.acknowledge()
        self._train_if_due()
        self._work_off_backlog()

    def _train_if_due(self) -> None:
        if not self._trainer.busy and (job := self._store.model.take_job()):
            self._training_since, self._accepted_in_training = time.monotonic(), 0
            self._trainer.submit(job)

    def _work_off_backlog(self) -> None:
        while self._backlog and not (self.configuration.lockstep and self._trainer.busy):
            with self.dropping():
                self._handle(self._backlog.popleft())
            self._train_if_due()
            self.count_handled()

    def _handle(self, delivered: Any) -> None:
        message, sample = plain_part(delivered), from_message(delivered)
        learner = self._store.model
        ready, version = learner.ready, learner.model_version
        # An offline model, from a checkpoint, can only predict.
        learn = self._learning and learner.settings.admission != "none"
        update = learner.observe(sample, learn)
        self._reports.note_sample()
        if update.accepted and self._trainer.busy:
            self._merged += self._accepted_in_training > 0
            self._accepted_in_training += 1
        if ready:
            self._one_step.add(sample.acceleration, update.prediction.mean)
        self._rollout_error.add(sample, learner)
        change = update.change
        self._alarms.note(message.header, change.probability)
        if update.shifted:
            self._reports.publish()
            self._alarms.raise_alarm(change.samples_ago, change.axis_scores, self._reports.fault)
            self._store.changed = True  # A frozen model keeps its record of faults too.
        prediction = msg.Prediction(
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
        self._publisher.publish(prediction)
        if self._by_rollout.get_subscription_count():
            found = self._check.after(sample, update.prediction, learner) if ready else None
            prediction.ready, prediction.epistemic_std = found is not None, []
            if found:
                prediction.sample.acceleration = flat(found.measured)
                prediction.acceleration, prediction.std = flat(found.predicted), flat(found.std)
            self._by_rollout.publish(prediction)
        self.sent += 1
        self._accepted += update.accepted
        self._store.changed |= learn
