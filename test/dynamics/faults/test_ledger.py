import numpy as np
import pytest

from uncertain_dynamics.dynamics.faults.ledger import Entry, Ledger

HEALTHY = Ledger(np.array([1.0, 1, 1, 0]))


@pytest.mark.parametrize(
    ("thrust", "std", "worn"), [(0.6, 0.02, 1), (0.8, 0.02, None), (0.6, 0.2, None)]
)
def test_a_part_is_worn_once_it_has_surely_drifted_far(thrust, std, worn):
    assert HEALTHY.worn_part(np.array([1, thrust, 1, 0]), np.full(4, std)) == worn


def test_a_part_whose_fault_stands_is_not_found_again():
    ledger = HEALTHY.with_alarm(Entry(10.0, 5.0, 1))

    assert ledger.worn_part(np.array([1, 0.5, 1, 0]), np.full(4, 0.02)) is None
