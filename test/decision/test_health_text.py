from dataclasses import replace

import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.decision.health_text import describe_fault, describe_unwatched


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"cause": None}, ""),
        ({"cause": "thruster", "thruster": 0}, "port: 40% of its thrust since 723 s"),
        (
            {"cause": "thruster", "thruster": 0, "suspects": (1,), "acknowledged": True},
            "port: 40% of its thrust since 723 s (or bow, which cannot be told apart), "
            "acknowledged",
        ),
        (
            {"cause": "thruster", "thruster": 1, "effectiveness": [1, -0.9]},
            "bow: reversed, with 90% of its thrust since 723 s",
        ),
        (
            {"cause": "supply", "effectiveness": [0.7, 0.7]},
            "battery or power supply: all thrusters give about 70% of their thrust since 723 s",
        ),
        (
            {"cause": "inertia", "inertia": [1.1, 1.3]},
            "inertia, as with a payload: 130% of the healthy vehicle's since 723 s",
        ),
        (
            {"cause": "external"},
            "an outside force, as from a snagged tether, the bottom or the deck, since 723 s",
        ),
        ({"cause": "drag", "drag": 1.5}, "drag: 150% of the healthy vehicle's since 723 s"),
        ({"cause": "unknown"}, "a change of unknown cause since 723 s"),
    ],
)
def test_a_fault_in_words(fault, words):
    health = replace(DynamicsLearner(2, 2).health(), effectiveness=[0.4, 1], since=723.2)
    assert describe_fault(replace(health, **fault), ["port", "bow"]) == words


@pytest.mark.parametrize(
    ("known", "words"),
    [
        ({}, "cannot watch any thruster now"),
        ({"detectable": [0.3, 0.7]}, "cannot watch bow now"),
        ({"detectable": [0.3, 0.7], "cause": "thruster", "thruster": 1}, ""),
        ({"detectable": [0.3, 0.2]}, ""),
    ],
)
def test_a_thruster_that_cannot_be_watched_is_named(known, words):
    health = replace(DynamicsLearner(2, 2).health(), **known)
    assert describe_unwatched(health, ["port", "bow"]).partition(":")[0] == words
