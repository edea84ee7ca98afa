import pytest

from uncertain_dynamics.configuration import (
    Configuration,
    load_configuration,
    nested,
    ros_parameters,
    share_directory,
)
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.wiring import Wiring

PROFILES = sorted(file.stem for file in (share_directory() / "config").glob("*.yaml"))


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_text(text, encoding)
        return tmp_path / "config.yaml"

    return write


def test_a_flag_beats_the_file_and_the_file_beats_the_preset(write):
    file = write("/**: {ros__parameters: {seed: 4, learner: {preset: fifo, units: 5}}}")

    configuration = load_configuration(file, {"learner.preset": "firo", "seed": None})

    learner = configuration.learner
    assert (learner.preset, learner.hidden_layers, learner.units) == ("firo", 4, 5)
    assert configuration.seed == 4


@pytest.mark.parametrize("key", ["/**", "learner", "/auv/sampler", "/auv/**", "/**/learner"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_key_that_means_our_nodes_applies(write, key, encoding):
    text = f"""# m/s²
{key}: {{ros__parameters: {{sample_rate: 5, learner.learning_rate: 1e-05}}}}
/other/**: {{ros__parameters: {{sample_rate: 9}}}}
ekf: {{ros__parameters: {{frequency: 30}}}}"""

    configuration = load_configuration(write(text, encoding), namespace="/auv")

    assert (configuration.sample_rate, configuration.learner.learning_rate) == (5, 1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learner: {presett: fifo}", "did you mean 'preset'"),
        ("channels: {u: {topc: dvl}}", "did you mean 'topic'"),
        ("sample_rate: -1", "'sample_rate' is -1"),
        ("sample_rate: .nan", "finite"),
        ("rate: fast", "neither a positive number nor 'max'"),
        ("seed: 1\nseed: 2", "line 2 .* given twice"),
        ("a: [", "not valid YAML"),
        ("- 1", "holds no settings"),
        ("", "holds no settings"),
        ("seed:\xa01\nrate: 2", "no-break spaces"),
        ("learner: fifo", "learner"),
        ("ekf: {ros__parameters: {seed: 1}}", "only for /ekf"),
    ],
)
def test_a_mistake_is_named_in_one_line(write, text, cause):
    with pytest.raises(InputError, match=cause) as error:
        load_configuration(write(text))
    assert "\n" not in str(error.value)


def test_the_default_file_states_the_defaults():
    assert load_configuration("default").model_dump() == load_configuration().model_dump()


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_is_wired_and_survives_as_ros_parameters(profile):
    configuration = load_configuration(profile)
    assert Wiring(configuration).inputs

    again = Configuration.parse(nested(ros_parameters(configuration)))

    assert again.model_dump() == configuration.model_dump()
