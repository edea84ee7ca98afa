"""The round trip: learn a vehicle in the real gz-sim, export it, and fly its twin."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.core.paths import share_directory
from uncertain_dynamics.nodes.graph.gazebo import with_vehicle
from uncertain_dynamics.simulation.excitation import Dither, Sinusoids
from uncertain_dynamics.simulation.rov import AHEAD, ASTERN, THRUSTERS, Rov

pytestmark = [pytest.mark.gazebo, pytest.mark.timeout(1500)]

FOLDER = share_directory() / "resource" / "gazebo"
PERIOD, STEPS = 0.04, 8  # between rows: the odometry's, in the world's steps
HORIZON = round(5 / PERIOD)


@pytest.fixture(scope="module")
def fly(tmp_path_factory):
    """Gives the velocities and attitudes after each row of forces."""
    prefix, folder = Path(os.environ["UNCERTAIN_DYNAMICS_GAZEBO"]), tmp_path_factory.mktemp("gz")
    environment = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "HOME": str(folder),
        "GZ_IP": "127.0.0.1",
        "GZ_PARTITION": f"twin{os.getpid()}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig:{prefix}/share/pkgconfig",
    }

    def run(*command, **options):
        return subprocess.check_output(command, cwd=folder, env=environment, text=True, **options)

    package = min((file.stem for file in prefix.glob("lib/pkgconfig/gz-sim*")), key=len)
    flags = [f"-Wl,-rpath,{prefix}/lib", *run("pkg-config", "--cflags", "--libs", package).split()]
    run("c++", "-std=c++17", "-w", Path(__file__).with_name("lockstep.cc"), "-o", "step", *flags)

    def fly(world, bridge, forces):
        topics = [entry["gz_topic_name"] for entry in yaml.safe_load(bridge.read_text())]
        rows = "\n".join(" ".join(map(str, row)) for row in forces.tolist())
        run("./step", world, str(STEPS), *topics[1:], input=rows)
        motion = np.loadtxt(folder / "motion.txt")
        return motion[:, :6], Rotation.from_quat(motion[:, 6:]).as_euler("xyz")

    return fly


def cli(*arguments):
    subprocess.run([Path(sys.executable).with_name("uncertain-dynamics"), *arguments], check=True)


def forces(seconds, seed):
    slow, quick = Sinusoids(3, 7.0, seed), Dither(3, 3.0, seed)
    return np.array([slow(time) + quick(time) for time in np.arange(0, seconds, PERIOD)])


def twin_world(vehicle):
    return with_vehicle(FOLDER / "basin.sdf", FOLDER / "bridge.yaml", vehicle, vehicle.parent)


def figures(file):
    """Inertia, linear drag and quadratic drag, on u, v and r."""
    root = ElementTree.parse(file)
    sums = [
        *(("mass", "xx"), ("mass", "yy"), ("izz", "rr")),
        *([tag] for tag in ("xU", "yV", "nR", "xUabsU", "yVabsV", "nRabsR")),
    ]
    return np.array([sum(float(root.findtext(f".//{tag}")) for tag in tags) for tags in sums])


def rollout_score(twin, original):
    """The twin is never reset to the original, so this is harder than the usual score."""
    # Odometry's yaw rate spikes at one heading.
    sound = (abs(twin[:, 2]) < 10) & (abs(original[:, 2]) < 10)
    used = sound[HORIZON:] & sound[:-HORIZON]
    errors = [(each - original[HORIZON:])[used] for each in (twin[HORIZON:], original[:-HORIZON])]
    return np.mean(np.divide(*np.linalg.norm(errors, axis=1)))


def test_the_twin_of_the_shipped_vehicle_has_its_figures_and_its_motion(fly, tmp_path):
    shipped, commands = (FOLDER / "basin.sdf", FOLDER / "bridge.yaml"), forces(150, seed=0)
    velocity, _ = fly(*shipped, commands)
    rows = np.column_stack(
        [PERIOD * np.arange(len(commands) - 1), velocity[:-1, [0, 1, 5]], commands[1:]]
    )
    log, config, vehicle = (tmp_path / name for name in ("log.csv", "auv.yaml", "vehicle.sdf"))
    np.savetxt(log, rows[2:], "%.6f", ",", header="time,u,v,r,port,starboard,bow", comments="")
    profile = load_configuration("gazebo")
    config.write_text(profile.model_dump_json(include={"thrusters", "frame", "geometry"}))

    cli("evaluate", log, "--config", config, "--hold-out", "0.1", "--out", tmp_path / "report")
    cli("export", tmp_path / "report" / "learner.ckpt", vehicle)

    ratios, fresh = figures(vehicle) / figures(shipped[0]), forces(40, seed=1)
    twin, original = (fly(*world, fresh)[0] for world in (twin_world(vehicle), shipped))
    score = rollout_score(twin[:, [0, 1, 5]], original[:, [0, 1, 5]])
    print(f"\nfigures over the original's: {ratios.round(3)}; rollout score {score:.3f}")
    assert abs(ratios - 1).max() < 0.15
    assert score < 0.2
    assert abs(twin[2:, 2:5]).max() < 0.01


def test_the_twin_of_the_simulated_rov_floats_rights_itself_and_turns_as_it_does(
    fly, rov_checkpoint, tmp_path
):
    (checkpoint := tmp_path / "learner.ckpt").write_bytes(rov_checkpoint)
    learner = DynamicsLearner.load(checkpoint)
    learner.signals = {"thrusters": list(THRUSTERS)}
    learner.save(checkpoint)
    cli("export", checkpoint, vehicle := tmp_path / "vehicle.sdf", "--config", "simulated-rov")
    commands = Dither(8, 0.5, seed=3)(np.arange(0, 15, PERIOD))
    commands[: len(commands) // 3] = 0
    rov = Rov(lag=0, dead_band=0)
    truth = np.array([[*rov.step(command, PERIOD), *rov.attitude] for command in commands])

    newtons = np.where(commands > 0, AHEAD, -ASTERN) * commands**2
    twin = np.hstack(fly(*twin_world(vehicle), newtons))

    errors = np.linalg.norm((twin - truth)[2:], axis=0) / np.linalg.norm(truth[2:], axis=0)
    print(f"\nerrors of the velocities and the attitude, as shares: {errors.round(2)}")
    assert errors.max() < 0.3
