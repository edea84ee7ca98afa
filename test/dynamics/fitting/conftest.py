import pytest


@pytest.fixture
def fit(boat_learner):
    return boat_learner.forecaster.posterior.fit
