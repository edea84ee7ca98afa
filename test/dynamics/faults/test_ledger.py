import numpy as np
import pytest

from uncertain_dynamics.dynamics.faults.ledger import Entry, Ledger
from uncertain_dynamics.dynamics.model.terms import Layout

HEALTHY = Ledger(Layout(1, 2, 0, None), np.array([1.0, 1, 1, 1, 0]))


@pytest.mark.parametrize(
    ("thrusts", "std", "worn"),
    [
        ((1, 0.6), 0.02, ("thruster", 1)),
        ((1, 0.8), 0.02, None),
        ((1, 0.6), 0.2, None),
        ((0.65, 0.6), 0.02, ("supply", None)),
    ],
)
def test_a_part_is_worn_once_it_has_surely_drifted_far(thrusts, std, worn):
    assert HEALTHY.worn(np.array([*thrusts, 1, 1, 0]), np.full(5, std)) == worn


@pytest.mark.parametrize(
    ("seen", "is_acknowledged"),
    [(("external", None), False), (("thruster", 0), False), (("thruster", 1), True)],
)
def test_an_acknowledgement_covers_only_the_cause_that_was_shown(seen, is_acknowledged):
    dead = np.array([1, 0.0, 1, 1, 0])
    ledger = HEALTHY.with_alarm(Entry(10.0, 5.0, *seen)).acknowledged(dead)

    health = ledger.renamed("thruster", 1, (), dead).health(dead, np.full(5, 0.02), np.ones(2))

    assert (health.thruster, health.acknowledged) == (1, is_acknowledged)


def test_a_part_whose_fault_stands_is_not_found_again():
    ledger = HEALTHY.with_alarm(Entry(10.0, 5.0, "thruster", 1))

    assert ledger.worn(np.array([1, 0.5, 1, 1, 0]), np.full(5, 0.02)) is None


def test_an_acknowledged_fault_is_news_again_once_it_has_grown():
    mild, worse, bad = (np.array([1, share, 1, 1, 0]) for share in (0.7, 0.6, 0.35))
    seen = HEALTHY.with_alarm(Entry(10.0, 5.0, "thruster", 1)).acknowledged(mild)
    std = np.full(5, 0.02)

    assert seen.worn(worse, std) is None
    assert seen.worn(bad, std) == ("thruster", 1)
    again = seen.with_alarm(Entry(90.0, 90.0, "thruster", 1))
    assert not again.health(bad, std, np.ones(2)).acknowledged
    assert again.worn(bad, std) is None
    assert again.acknowledged(bad).worn(bad, std) is None


def test_an_alarm_of_an_earlier_dive_is_not_recent_on_a_clock_that_has_restarted():
    ledger = HEALTHY.with_alarm(Entry(60.0, 55.0, "external"))

    assert ledger.just_alarmed(90.0, "external")
    assert not ledger.in_new_dive().just_alarmed(90.0, "external")


def test_a_thruster_that_was_accepted_as_dead_and_is_replaced_is_repaired():
    dead, sound = np.array([1.0, 0, 1, 1, 0]), np.array([1, 1.02, 1, 1, 0])
    accepted = HEALTHY.with_alarm(Entry(10.0, 5.0, "thruster", 1)).accepting(dead)

    alarmed = accepted.with_alarm(Entry(900.0, 890.0, "thruster"))
    found = alarmed.mended(sound).renamed("thruster", 1, (), sound)
    health = found.following(sound).health(sound, np.full(5, 0.02), np.ones(2))

    assert (health.cause, health.faults[-1].cause) == (None, "repair")
    assert health.effectiveness == pytest.approx([1, 1.02])


@pytest.mark.parametrize(
    ("onset", "cause", "is_covered"),
    [(55, "drag", True), (70, "drag", False), (55, "supply", False)],
)
def test_a_withdrawn_alarm_covers_the_same_change_if_it_comes_back(onset, cause, is_covered):
    ledger = HEALTHY.with_alarm(Entry(60.0, 55.0, "drag"))

    assert not ledger.covers(90.0, onset, cause)
    assert ledger.withdrawn().covers(90.0, onset, cause) == is_covered
