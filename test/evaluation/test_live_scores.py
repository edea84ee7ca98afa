from uncertain_dynamics.cli.common import read_source
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation.live_scores import RolloutError


def test_the_rollout_error_is_small_until_a_thruster_dies():
    settings = {"simulation.duration": 170, "simulation.fault_time": 150}
    log, signals, *_ = read_source(["simulated"], load_configuration(None, settings))
    learner = DynamicsLearner.for_signals(signals.signal_description(), signals.learner, 0)
    error, speeds = RolloutError(), {}

    for sample, time in zip(log.samples, log.seconds, strict=True):
        learner.learn_sample(sample)
        error.add(sample, learner)
        speeds[int(time)] = error.speed

    assert speeds[5] is None
    assert 0 < speeds[145] < 0.02
    assert speeds[165] > 2 * speeds[145]
