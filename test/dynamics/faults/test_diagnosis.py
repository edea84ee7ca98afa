"""The likelihood ratio test, on windows whose errors are made up."""

from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.dynamics.faults.condition import ConditionFilter, Window
from uncertain_dynamics.dynamics.faults.diagnosis import diagnose
from uncertain_dynamics.dynamics.faults.onsets import Onsets
from uncertain_dynamics.dynamics.fitting.posterior import Posterior


@pytest.fixture
def posterior(boat_learner):
    return boat_learner.forecaster.posterior


def diagnosed(
    posterior, loss=0.4, windows=10, twin=0.0, model_error=0.0, usual=0.0, swing=1.0, left=0.0
):
    """After five healthy windows, the errors are exactly those of a loss in the first thruster."""
    estimate = ConditionFilter.first(posterior.model.layout)
    onsets, found = Onsets.none(estimate), None
    for index in range(-5, windows):
        slopes, push = np.zeros((3, len(estimate.mean))), 0.2 * (1 - 2 * swing * (index % 2))
        slopes[:, estimate.push] = np.eye(3)
        slopes[0, [2, 3, -1]] = push, twin * push, model_error * push
        error = slopes[:, 2] * (1 - loss * (index >= 0) - estimate.condition[0])
        error[1] += left * (index >= 0) * (-1) ** index
        estimate, step = estimate.after(posterior, Window(error, slopes, False), False, False)
        onsets, _ = onsets.after(step, found.age if found else 0)
        found = diagnose(onsets, posterior, estimate, 1.0, np.full((1, 9), usual))
    return found


@pytest.mark.parametrize("windows", [7, 20])  # Of the older onsets, only a few are kept.
def test_it_finds_the_thruster_the_size_and_the_onset(posterior, windows):
    found = diagnosed(posterior, windows=windows)

    assert (found.cause, found.thruster, found.age) == ("thruster", 0, windows)
    assert found.margin >= 1
    assert found.estimate.condition[0] == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize(
    "doubt",
    [{"loss": 0.1}, {"loss": 5, "windows": 2}, {"model_error": 1.0}, {"usual": 0.2}],
    ids=["small", "brief", "within the model's error", "seen before on the healthy vehicle"],
)
def test_a_doubtful_change_is_no_fault(posterior, doubt):
    assert diagnosed(posterior, **doubt).margin < 1


@pytest.mark.parametrize(
    ("swing", "left", "is_told"), [(0.2, 0.0, True), (0.2, 0.06, False), (1.0, 0.06, True)]
)
def test_a_reversal_must_explain_nearly_all_or_lead_by_far(posterior, swing, left, is_told):
    found = diagnosed(posterior, 2.0, twin=-0.8, swing=swing, left=left)

    assert (found.cause, found.margin >= 1) == ("thruster", is_told)


@pytest.mark.parametrize(("trust", "is_fault"), [(1.0, True), (0.1, False)])
def test_a_bar_that_has_risen_since_the_onset_hides_no_plain_change(posterior, trust, is_fault):
    estimate = ConditionFilter.first(posterior.model.layout)
    onsets, drags = Onsets.none(estimate), 2 + np.r_[estimate.layout.drag]
    for index in range(30):
        slopes = np.zeros((3, len(estimate.mean)))
        slopes[:, estimate.push], slopes[:, drags] = np.eye(3), 0.2 * (-1) ** index * np.eye(3)
        error = slopes[:, drags] @ (1.6 - estimate.mean[drags])
        estimate, step = estimate.after(posterior, Window(error, slopes, False), False, False)
        onsets, _ = onsets.after(step, 0)

    found = diagnose(onsets, posterior, estimate, trust, np.linspace(np.zeros(9), 0.3, 30))

    assert diagnose(onsets, posterior, estimate, trust, np.zeros((1, 9))).margin >= 1
    assert (found.cause, found.margin >= 1) == ("drag", is_fault)


@pytest.mark.parametrize(("axis", "is_explained"), [(4, True), (2, False)])
def test_more_drag_explains_a_pitch_but_no_heave(rov_learner, axis, is_explained):
    posterior = rov_learner.posterior
    estimate, noise = ConditionFilter.first(posterior.model.layout), posterior.noise_at(1)
    onsets, surge = Onsets.none(estimate), 2 + estimate.layout.drag.start
    for index in range(20):
        slopes = np.zeros((6, len(estimate.mean)))
        slopes[:, estimate.push], slopes[0, surge] = np.eye(6), noise[0] * (-1) ** index
        error = slopes[:, surge] * (2 - estimate.mean[surge]) + 15 * noise * np.eye(6)[axis]
        estimate, step = estimate.after(posterior, Window(error, slopes, False), True, False)
        onsets, _ = onsets.after(step, 0)

    found = diagnose(onsets, posterior, estimate, 1.0, np.zeros((1, 15)))

    assert (found.cause == "drag" and found.share > 0.85) == is_explained


def test_a_vaguely_known_thruster_needs_a_larger_change_or_more_evidence(posterior, monkeypatch):
    monkeypatch.setattr(Posterior, "relative_error", np.array([0.3, *[0] * 8]))

    assert diagnosed(posterior, 0.4, 5).margin < 1 <= diagnosed(posterior, 0.9, 5).margin
    assert diagnosed(posterior, 0.4, 10).margin >= 1


@pytest.mark.parametrize(("twin", "suspects"), [(-1.0, 1), (0.0, 0)])
def test_a_thruster_that_would_explain_it_as_well_is_a_suspect(posterior, twin, suspects):
    assert len(diagnosed(posterior, twin=twin).suspects) == suspects


@pytest.mark.parametrize(("losses", "is_fault"), [((0.3, 0.3, 0), True), ((0, 0, 0.4), False)])
def test_a_payload_must_show_on_the_linear_axes(posterior, losses, is_fault):
    estimate = ConditionFilter.first(posterior.model.layout)
    onsets = Onsets.none(estimate)
    for index in range(12):
        slopes = np.zeros((3, len(estimate.mean)))
        slopes[:, estimate.push] = np.eye(3)
        slopes[:, 4:7] = 0.3 * (-1.0) ** index * np.eye(3)
        window = Window(-slopes[:, 4:7] @ losses, slopes, False)
        estimate, step = estimate.after(posterior, window, False, False)
        onsets, _ = onsets.after(step, 0)

    found = diagnose(onsets, posterior, estimate, 1.0, np.zeros((1, 9)))

    assert (found.cause, found.margin >= 1) == ("inertia", is_fault)


@pytest.mark.parametrize(("size", "windows", "is_fault"), [(0.7, 60, False), (2.6, 8, True)])
def test_a_payload_must_show_in_manoeuvres_and_not_only_at_a_hover(
    posterior, size, windows, is_fault
):
    estimate = ConditionFilter.first(posterior.model.layout)
    onsets = Onsets.none(estimate)
    for index in range(windows):
        slopes = np.zeros((3, len(estimate.mean)))
        slopes[:, estimate.lasting + 9 :][:, :6] = np.kron([-0.2, 1], np.eye(3))  # Readings' noise
        slopes[:, 4:7] = size * (-1.0) ** index * np.diag(posterior.noise_at(1))
        window = Window(-slopes[:, 4:7] @ np.full(3, 0.5), slopes, False)
        estimate, step = estimate.after(posterior, window, False, False)
        onsets, _ = onsets.after(step, 0)

    found = diagnose(onsets, posterior, estimate, 1.0, np.zeros((1, 9)))

    assert (found.cause, found.margin >= 1) == ("inertia", is_fault)


def after_losses(posterior, losses):
    """Return the sums and the filter after each of two thrusters has pushed in turn."""
    estimate = ConditionFilter.first(posterior.model.layout)
    onsets = Onsets.none(estimate)
    for index in range(12):
        slopes = np.zeros((3, len(estimate.mean)))
        slopes[:, estimate.push] = np.eye(3)
        slopes[0, 2 + index % 2] = 0.2 * (-1.0) ** (index // 2)
        window = Window(-slopes[:, 2:4] @ losses, slopes, False)
        estimate, step = estimate.after(posterior, window, False, False)
        onsets, _ = onsets.after(step, 0)
    return onsets, estimate


@pytest.mark.parametrize(("left", "cause"), [(0.6, "supply"), (0.25, "force"), (0.0, "force")])
def test_thrust_that_does_next_to_nothing_blames_no_battery_or_thruster(posterior, left, cause):
    onsets, estimate = after_losses(posterior, [1 - left] * 2)

    assert diagnose(onsets, posterior, estimate, 1.0, np.zeros((1, 9))).cause == cause


def test_a_loss_that_leaves_large_errors_needs_over_three_times_the_evidence(posterior):
    onsets, estimate = after_losses(posterior, [0.9, 0])
    tugged = replace(onsets, excess=10 * onsets.excess + 10 * onsets.expected)

    calm, rough = (
        diagnose(each, posterior, estimate, 0.1, np.zeros((1, 9))).support
        for each in (replace(onsets, excess=0 * onsets.excess), tugged)
    )

    assert 0 < rough == pytest.approx(calm * 0.3)
