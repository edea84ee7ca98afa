"""Which joint feeds which thruster, when their names differ."""

from types import SimpleNamespace as Message

import pytest

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.signals.sampler import Sampler
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.wiring import Wiring


def wire(thrusters):
    return Wiring(SignalSettings.parse({"thrusters": thrusters.split()}))


def read(wiring, joints, values=None):
    names = joints.split()
    message = Message(name=names, velocity=values or list(range(len(names))))
    reading = wiring.read("thrusters", message, 10**18)
    return reading and reading.values


@pytest.mark.parametrize(
    ("thrusters", "joints", "places"),
    [
        ("port starboard bow", "bow_joint starboard_joint port_joint", (2, 1, 0)),
        ("port starboard bow", "auv/BowThruster rudder auv/stbd auv/Port", (3, 2, 0)),
        ("port starboard bow", "bow stbd_joint port", (2, 1, 0)),
        ("left right", "starboard_prop port_prop", (1, 0)),
        ("port bow", "bow/shaft port/shaft", (1, 0)),
        ("port port_aft", "rov_port_aft_joint port_joint", (1, 0)),
        ("th1 th2 th3", "rov2/thruster3 rov2/thruster1 rov2/thruster2", (1, 2, 0)),
        ("th1 th2 th3", "thruster_2 thruster_0 thruster_1", (1, 2, 0)),
        ("th1 th2 th3", "port starboard bow", (0, 1, 2)),
        ("port starboard bow", "port_joint starboard_joint tunnel", (0, 1, 2)),
    ],
)
def test_joints_of_other_names_are_paired_and_named_in_a_note(thrusters, joints, places):
    wiring = wire(thrusters)
    assert read(wiring, joints) == read(wiring, joints) == places
    (note,) = Sampler(wiring).notes
    for name, place in zip(thrusters.split(), places, strict=True):
        assert name == (joint := joints.split()[place]) or f"{name} from '{joint}'" in note


@pytest.mark.parametrize(
    ("thrusters", "joints"),
    [
        ("port starboard bow", "bow_joint b c"),
        ("port starboard bow", "port_a port_b stbd bow"),
        ("port bow", "starboard_joint tunnel"),
        ("port bow", "bowthruster portthruster"),
    ],
)
def test_names_that_leave_a_doubt_are_refused(thrusters, joints):
    with pytest.raises(RejectedError, match="do not clearly match"):
        read(wire(thrusters), joints)


def test_joints_taken_by_position_are_then_followed_by_name():
    wiring = wire("port bow")
    assert read(wiring, "a b") == (0, 1)
    assert read(wiring, "b a") == (1, 0)
    assert read(wiring, "jaw wrist") is None


def test_values_without_names_are_taken_in_order_with_a_note():
    wiring = wire("port bow")
    assert read(wiring, "", [4, 5]) == read(wiring, "all", [4, 5]) == (4, 5)
    assert "in order" in wiring.notes[0]


def test_each_driver_may_publish_its_own_joint_of_a_like_name():
    wiring = wire("port bow")
    assert read(wiring, "bow_joint", [7]) is read(wiring, "port_fin", [9]) is None
    assert read(wiring, "port_joint", [3]) == (3, 7)


def test_two_drivers_of_like_names_are_both_refused_until_the_same_names_come():
    wiring = wire("th1 th2")
    read(wiring, "joint1 joint2")
    for joints in ("thruster1 thruster2", "joint1 joint2"):
        with pytest.raises(RejectedError, match="do not clearly match"):
            read(wiring, joints)
    assert read(wiring, "th2 th1") == (1, 0)
    assert read(wiring, "joint1 joint2") is None
    assert not wiring.notes
