import pytest

from uncertain_dynamics.checkpoints.archive import pack
from uncertain_dynamics.configuration import Configuration, nested
from uncertain_dynamics.nodes.graph.description import describe, misspelt_arguments
from uncertain_dynamics.signals.wiring import Wiring


@pytest.mark.parametrize(("mode", "respawned"), [("dither", True), ("sinusoids", False)])
def test_excitation_is_respawned_only_if_it_commands_nothing(mode, respawned):
    graph = describe({"respawn": "true", "excite": "true"}, {"excitation.mode": mode})

    assert "excitation" in graph.nodes
    assert ("excitation" in graph.respawned) == respawned


@pytest.mark.parametrize(("stored", "frame"), [({"frame": "frd"}, "frd"), ({}, "as_recorded")])
def test_the_sampler_delivers_the_frame_of_the_saved_model(tmp_path, stored, frame):
    signals = {"thrusters": ["motor1"]} | stored
    (tmp_path / "learner.ckpt").write_bytes(pack("learner", {"signals": signals}))

    graph = describe({"config": "bluerov2"}, {"checkpoint_dir": str(tmp_path)})

    assert graph.nodes["sampler"]["frame"] == frame


def test_a_replay_hears_none_of_the_vehicles_own_topics(simulated_csv):
    channels = {f"channels.{name}.topic": f"/auv/{name}" for name in ("u", "th1", "udot", "yaw")}
    graph = describe({"source": str(simulated_csv), "navigator": "true"}, channels)

    for name in ("sampler", "navigator"):
        topics = Wiring(Configuration.parse(nested(graph.nodes[name]))).inputs
        assert {topic.partition("/")[0] for topic in topics} == {"replay"}


def test_a_dump_of_a_node_s_parameters_is_a_configuration(tmp_path):
    (file := tmp_path / "dump.yaml").write_text("""
/auv/learner:
  ros__parameters:
    qos_overrides: {/clock: {subscription: {depth: 1}}}
    seed: 7
    start_type_description_service: true
    use_sim_time: true
""")

    configuration = describe({"config": str(file), "namespace": "auv"}).configuration

    assert (configuration.seed, configuration.use_sim_time) == (7, True)


def test_a_misspelt_launch_argument_is_pointed_out_and_a_strangers_is_not():
    said = misspelt_arguments(["config", "checkpoint_dr", "ros_namespace", "world", "use_sim_time"])

    assert said == ["the argument 'checkpoint_dr' is ignored; did you mean 'checkpoint_dir'?"]
