import pytest

from uncertain_dynamics.evaluation.fitness import fitness_of

WATCHED = {"port": 0.2, "starboard": 0.3, "bow": 0.5}


@pytest.mark.parametrize(
    ("predict", "undetermined", "detectable", "steer", "watch"),
    [
        ("good", [], {}, "good", "good"),
        ("fair", [], {}, "fair", "good"),
        ("poor", [], {}, "poor", "poor"),
        ("good", None, {}, "fair", "good"),
        ("good", ["u", "v", "r"], {"bow": 0.67}, "fair", "fair"),
        ("good", ["bow"], {"bow": 1}, "fair", "fair"),
        ("good", ["bow", "port"], {"bow": 1, "port": 1}, "poor", "poor"),
    ],
)
def test_each_use_has_its_own_grade(predict, undetermined, detectable, steer, watch):
    assert fitness_of(predict, undetermined, WATCHED | detectable) == (predict, steer, watch)
