"""Keeps every test on loopback, on this checkout's code and out of the home folder."""

import io
import os
from pathlib import Path

import numpy as np
import pytest

from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import Vehicle

ROOT = Path(__file__).parents[1]

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 60)
os.environ["GZ_IP"] = "127.0.0.1"
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))


@pytest.fixture(scope="session", autouse=True)
def _ros_home(tmp_path_factory):
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros_home"))


@pytest.fixture
def bench(tmp_path):
    from ros_harness import Bench

    bench = Bench(tmp_path)
    yield bench
    bench.close()


@pytest.fixture
def one_run(monkeypatch):
    """The nodes that a test starts share a run, as under launch."""
    from uncertain_dynamics.nodes.runtime.run_memory import RUN_VARIABLE, new_run

    with new_run() as folder:
        monkeypatch.setenv(RUN_VARIABLE, str(folder))
        yield


@pytest.fixture(scope="session")
def data_dir():
    folder = os.getenv("UNCERTAIN_DYNAMICS_DATA")
    if folder and (Path(folder) / "dagon").is_dir():
        return Path(folder).resolve()
    reason = "needs the real recordings: set UNCERTAIN_DYNAMICS_DATA to their folder"
    if os.getenv("UNCERTAIN_DYNAMICS_REQUIRE_DATA"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def dagon_csv(data_dir):
    return data_dir / "dagon" / "dagon_dataset.csv"


@pytest.fixture(scope="session")
def simulated_rows():
    """(1200, 9) rows of the simulated vehicle at 4 Hz: velocity, thrust, acceleration."""
    vehicle, command, rows = Vehicle(), Sinusoids(3, 12.0, seed=5), []
    for step in range(1200):
        thrust = command(step / 4)
        rows.append([*vehicle.velocity, *thrust, *vehicle.acceleration(vehicle.velocity, thrust)])
        vehicle.step(thrust, 0.25)
    return np.array(rows)


@pytest.fixture(scope="session")
def simulated_csv(simulated_rows, tmp_path_factory):
    file = tmp_path_factory.mktemp("simulated") / "simulated.csv"
    header = "u,v,r,th1,th2,th3,udot,vdot,rdot"
    np.savetxt(file, simulated_rows, delimiter=",", header=header, comments="")
    return file


@pytest.fixture(scope="session")
def rov_checkpoint():
    """The six-axis vehicle, learnt from five simulated minutes of piloting with dither."""
    from uncertain_dynamics.dynamics.learner import DynamicsLearner
    from uncertain_dynamics.simulation.dive import dive
    from uncertain_dynamics.simulation.rov import AXES

    log = dive(300, mission="piloting", seed=0, dither=0.2)
    learner = DynamicsLearner(6, 8, axes=AXES)
    return learner.fit(
        log.velocity, log.commands, times=log.time, attitudes=log.attitude
    ).to_bytes()


@pytest.fixture
def rov_learner(rov_checkpoint):
    """A copy that a test may teach."""
    from uncertain_dynamics.dynamics.learner import DynamicsLearner

    return DynamicsLearner.load(rov_checkpoint)


@pytest.fixture(scope="session")
def boat_checkpoint():
    """The simulated boat of `flights.py`, learnt from 200 s in a current of (0.2, -0.1) m/s."""
    from flights import fitted, fly

    file = io.BytesIO()
    fitted(fly(200, current=(0.2, -0.1))).save(file)
    return file.getvalue()


@pytest.fixture
def boat_learner(boat_checkpoint):
    from uncertain_dynamics.dynamics.learner import DynamicsLearner

    return DynamicsLearner.load(boat_checkpoint)
