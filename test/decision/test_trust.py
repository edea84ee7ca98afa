import numpy as np
import pytest

from benchmarks.trust import trust_scores
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.checkpoints.archive import pack, read_checkpoint
from uncertain_dynamics.checkpoints.codec import encode
from uncertain_dynamics.decision.standing_fault import StandingFault, ThrusterHealth
from uncertain_dynamics.decision.task_settings import DecisionSettings, TrustSettings
from uncertain_dynamics.decision.tasks import ExternalTask, TrustTask
from uncertain_dynamics.decision.trust_policy import Action, Policy
from uncertain_dynamics.decision.trust_scales import Scales
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import Vehicle


def trust_task(**trust):
    return TrustTask(DecisionSettings.parse({"trust": trust}), 0, 3, 3)


def judge(task, learner, velocity, thrust, measured):
    ready, update = learner.ready, learner.learn_one(velocity, thrust, measured)
    return task.observe(velocity, thrust, measured, update.prediction.mean if ready else None)[0]


def actions(probabilities, **settings):
    policy = Policy(TrustSettings.parse(settings))
    return [policy.advise(probability).action.name for probability in probabilities]


def test_the_action_has_the_least_expected_cost():
    assert actions([0.61, 0.59, 0.21, 0.19], hysteresis=0) == ["PROCEED", "SLOW", "SLOW", "STOP"]
    assert actions([0.9], proceed_cost=[0, 1000]) == ["SLOW"]


def test_the_advice_does_not_flicker():
    assert actions([0.9, 0.55, 0.65, 0.52, 0.45, 0.65, 0.55, 0.75]) == [
        *["PROCEED"] * 4,
        *["SLOW"] * 3,
        "PROCEED",
    ]


def test_an_alarm_slows_the_vehicle_for_a_while_and_the_scale_has_a_floor():
    policy = Policy(TrustSettings.parse({"alarm_samples": 2}))
    policy.alarm()

    assert [policy.advise(1).speed_scale for _ in range(3)] == [0.6, 0.6, 1]
    assert policy.advise(0).speed_scale == policy.unknown("").speed_scale == 0.3


def test_rest_and_spikes_leave_the_tolerance_alone(simulated_rows):
    rest = np.random.default_rng(0).normal(0, 1e-3, (5000, 9))
    spiked = simulated_rows.copy()
    spiked[600] = 500

    def tolerance(rows):
        scales = Scales.blank(6, 3)
        for row in rows:
            scales.add(row[:6], row[6:])
        return scales.tolerance(0.45)

    plain = tolerance(simulated_rows)
    assert plain == pytest.approx(0.45 * simulated_rows[:, 6:].std(axis=0), rel=0.2)
    assert tolerance(np.vstack([rest, spiked, rest])) == pytest.approx(plain, rel=0.1)
    assert tolerance(simulated_rows * 1000) == pytest.approx(plain * 1000)


def test_motion_far_beyond_all_that_was_checked_is_not_trusted():
    task = trust_task(absolute_tolerance=[0.5])
    for row in np.random.default_rng(0).uniform(-1, 1, (100, 6)).repeat(2, axis=0):
        task.observe(row[:3], row[3:], np.zeros(3), np.zeros(3))

    inside, edge, beyond = task.classify(np.outer([0.5, 1.1, 3.0], np.eye(6)[0]))[:, 1]

    assert min(inside, edge) > 0.9
    assert beyond < 0.05


def test_it_learns_where_the_model_is_wrong_and_resumes_exactly():
    rows = np.random.default_rng(0).uniform(-1, 1, (900, 6))

    def run(task, rows):
        errors = [[float(row[3] > 0), 0, 0] for row in rows]
        pairs = zip(rows, errors, strict=True)
        return [task.observe(row[:3], row[3:], np.zeros(3), error)[0] for row, error in pairs]

    task, fresh = trust_task(absolute_tolerance=[0.5]), trust_task(absolute_tolerance=[0.5])
    run(task, rows[:613])
    resumed = read_checkpoint(pack("task", encode(task)), "task", fresh.resumed)
    advice = run(task, rows[613:])

    assert run(resumed, rows[613:]) == advice
    for row, each in zip(rows[613:], advice, strict=True):
        if abs(row[3]) > 0.5:
            assert each.action == (Action.STOP if row[3] > 0 else Action.PROCEED)


def test_a_simulated_vehicle_that_obeys_gets_moving_from_rest_and_learns():
    vehicle, learner, task = Vehicle(), DynamicsLearner(), trust_task()
    command, rng, advice, speeds = Sinusoids(3, 12.0, seed=2), np.random.default_rng(0), [], []
    for step in range(2400):
        scale = advice[-1].speed_scale if advice else task.policy.unknown("").speed_scale
        thrust = scale * command(step / 4)
        measured = vehicle.acceleration(vehicle.velocity, thrust) + rng.normal(0, 0.003, 3)
        advice.append(
            judge(task, learner, vehicle.velocity + rng.normal(0, 1e-3, 3), thrust, measured)
        )
        speeds.append(abs(vehicle.step(thrust, 0.25)[0]))

    assert advice[0].action == Action.UNKNOWN
    assert np.mean([each.action == Action.PROCEED for each in advice[-600:]]) > 0.8
    assert max(speeds[-600:]) > 0.2


def test_trust_on_dagon_beats_the_recent_base_rate(dagon_csv):
    scores = trust_scores(str(dagon_csv), timed=False)

    assert scores["auc"] >= 0.75
    assert scores["brier"] <= scores["base_rate_brier"]


def test_an_external_task_without_classes_waits_for_two():
    task = ExternalTask(DecisionSettings.parse({"task": "external"}), 0)
    rows = np.random.default_rng(0).normal(size=(50, 2))

    assert task.learn(rows, ["ok"] * 50) is None
    assert task.learn(rows + 6, ["fouled"] * 50) is not None

    assert task.classifier.classes == ["fouled", "ok"]
    assert list(task.classifier.predict_proba([[0, 0], [6, 6]]).argmax(axis=1)) == [1, 0]


def test_an_external_task_takes_a_new_class_if_asked_to():
    settings = {"task": "external", "classes": ["a", "b"], "classifier": {"new_classes": True}}
    task, rows = ExternalTask(DecisionSettings.parse(settings), 0), np.arange(9.0)[:, None]

    task.learn(rows[:6], list("aaabbb"))
    task.learn(rows, list("aaabbbccc"))

    assert task.classifier.classes == ["a", "b", "c"]
    assert task.scores()["decision_accuracy"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("shares", "alarms"),
    [((0.1, 0.6, 1), 0), ((0.6, 0.05, 1), 0), ((0.1, 1, 0.4), 1)],
    ids=["learning", "a setback while learning", "a loss of trust"],
)
def test_only_a_loss_of_trust_is_a_shift(shares, alarms):
    task, rng = trust_task(absolute_tolerance=[0.5]), np.random.default_rng(0)
    reports = []
    for share in np.repeat(shares, 500):
        row, error = rng.uniform(-1, 1, 6), [float(rng.random() > share), 0, 0]
        reports.append(task.observe(row[:3], row[3:], np.zeros(3), error)[1])
    reports = list(filter(None, reports))

    assert sum(report.shifted for report in reports) == alarms
    assert max(report.shift_probability for report in reports[: 50 if alarms else None]) < 0.05


def test_a_thruster_under_half_rules_out_proceeding_until_it_is_repaired():
    settings = TrustSettings.parse({})
    fault, policy = StandingFault(settings), Policy(settings)

    def advice(effectiveness, summary="", std=0.05, probability=1):
        fault.update(
            summary, False, [ThrusterHealth("port", effectiveness, std, named=bool(summary))]
        )
        return fault.applied_to(policy.advise(probability))

    steps = [advice(each, "port is weak").action.name for each in (0.52, 0.48, 0.52, 0.6)]
    assert steps == ["PROCEED", "SLOW", "SLOW", "PROCEED"]
    assert advice(0.6, "port is weak").reason.startswith("port is weak; the model")
    assert advice(1).reason.startswith("the model")
    assert advice(0.3).reason.startswith("port: 30% of its thrust")  # Slow fouling raises no alarm.
    assert advice(0.3).action == Action.SLOW
    assert advice(0.3, std=0.9).action == Action.PROCEED
    assert advice(0.3, probability=0).action == Action.STOP


def test_an_outside_force_rules_out_proceeding_until_it_is_acknowledged():
    settings = TrustSettings.parse({})
    fault, policy = StandingFault(settings), Policy(settings)

    for acknowledged, action in ((False, Action.SLOW), (True, Action.PROCEED)):
        fault.update("an outside force", acknowledged, [], is_held=True)
        assert fault.applied_to(policy.advise(1)).action == action


@pytest.mark.parametrize(("error", "std", "words"), [(1.1, 0.1, "far off"), (0, 0.7, "unsure")])
def test_a_wide_miss_or_error_bar_slows_the_vehicle_for_a_batch(error, std, words):
    task, zeros = trust_task(absolute_tolerance=[0.5]), np.zeros(3)

    def advice(error=0, std=0.1):
        return task.observe(zeros, zeros, zeros, [error, 0, 0], [std] * 3)[0]

    assert [advice() for _ in range(100)][-1].action == Action.PROCEED
    assert words in advice(error, std).reason
    assert [advice().action.name for _ in range(20)] == ["SLOW"] * 19 + ["PROCEED"]


def test_a_resumed_external_task_takes_new_classes_once_it_is_told_to():
    task, rows = ExternalTask(DecisionSettings(task="external"), 0), np.arange(4.0)[:, None]
    task.learn(rows, ["ok", "ok", "fouled", "fouled"])
    told = DecisionSettings.parse({"task": "external", "classifier": {"new_classes": True}})

    resumed = read_checkpoint(pack("task", encode(task)), "task", ExternalTask(told, 0).resumed)
    resumed.learn(rows, ["dead"] * 4)

    assert resumed.classifier.classes == ["fouled", "ok", "dead"]
