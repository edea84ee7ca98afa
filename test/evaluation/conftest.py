import numpy as np
import pytest

from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.signals.types import SECOND


@pytest.fixture(scope="session")
def simulated_data(simulated_rows):
    velocity, thrust, acceleration = np.hsplit(simulated_rows, 3)
    rows = np.arange(len(velocity))
    return Dataset(rows * SECOND // 4, 0 * rows, velocity, thrust, velocity[:, :0], acceleration)
