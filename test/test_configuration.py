import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from properties import SEEDED
from uncertain_dynamics.cli.common import overrides
from uncertain_dynamics.configuration import (
    Configuration,
    load_configuration,
    nested,
    ros_parameters,
    setting_named,
    share_directory,
    shared_parameters,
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


def aliases(width, levels):
    """Each level has `width` aliases to the one before."""
    lines = ["n0: &n0 1"]
    for level in range(1, levels + 1):
        entries = ", ".join(f"k{key}: *n{level - 1}" for key in range(width))
        lines.append(f"n{level}: &n{level} {{{entries}}}")
    return "\n".join(lines)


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
        ("learner: {weight: 12}", "'learner.weight'; use "),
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
        ("channels: &a\n  th1: *a", r"line 2 .* \*a refers to itself"),
        ("seed: !!int many", "'many' is no int"),
        ('source: "a\\0"', "not text"),
        ("learner: {preset: fifo, members: 256, units: 1024}", "limit of 90,000,000"),
        pytest.param("seed: " + "[" * 1000 + "]" * 1000, "limit of 32 levels", id="deep"),
        pytest.param(aliases(width=1, levels=40), "limit of 32 levels", id="deep by aliases"),
        pytest.param(aliases(width=9, levels=8), "limit of 100,000 values", id="wide by aliases"),
        pytest.param("? seed" + ".a" * 5000 + "\n: 1", "'seed' is", id="deep by dots"),
        pytest.param("seed: 0x" + "f" * 5000, "'seed' is", id="long number"),
        pytest.param("#" * 2**20 + "\nseed: 1", "limit of 1 MiB", id="large"),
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


@pytest.mark.parametrize("name", ["y", "on", "No", "3", "007", "1.10", "2024-02-28", "2024-02-30"])
def test_a_name_stays_as_typed_in_a_file_and_in_a_flag(write, name):
    file = write(f"channels: {{u: {{field: {name}}}}}")

    configuration = load_configuration(file, overrides([f"checkpoint_dir={name}"]))

    assert configuration.channels["u"].field == configuration.checkpoint_dir == name


def test_such_text_still_makes_a_number_or_a_switch(write):
    configuration = load_configuration(write("{seed: 007, rate: 1.50, respawn: on, reliable: No}"))
    assert (configuration.seed, configuration.rate) == (7, 1.5)
    assert (configuration.respawn, configuration.reliable) == (True, False)


def test_aliases_and_merges_share_settings(write):
    text = "channels: {u: &dvl {topic: dvl, field: x}, v: {<<: *dvl, field: y}}"
    sway = load_configuration(write(text)).channels["v"]
    assert (sway.topic, sway.field) == ("dvl", "y")


def test_a_name_that_starts_with_a_tilde_is_a_file_like_any_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"no configuration file '~auv\.yaml'"):
        load_configuration("~auv.yaml")
    (tmp_path / "~auv.yaml").write_text("seed: 3")
    assert load_configuration("~auv.yaml").seed == 3


@pytest.mark.parametrize(
    ("ending", "ignored"),
    [
        ("  learner: {preset: fifo}", "learner.preset"),
        ("learner: {preset: fifo}\nrate: 3", "learner.preset, rate"),
        ("learner:\n  ros__parameters:\n  preset: fifo", "preset"),
        ("ekf:\n  ros__parameters: {frequency: 30}\n  their_slip: 1", None),
    ],
)
def test_settings_outside_ros_parameters_are_named_and_the_file_opens(
    write, caplog, ending, ignored
):
    configuration = load_configuration(write(f"/**:\n  ros__parameters:\n    seed: 1\n{ending}"))

    assert (configuration.seed, configuration.learner.preset) == (1, "adaptive")
    assert f"ignoring {ignored};" in caplog.text if ignored else not caplog.text


PARTS = sorted(set(".".join(ros_parameters(load_configuration("gazebo"))).split(".")))
NAMES = st.sampled_from([*PARTS, "ros__parameters", "/**", "message_files", "learner.preset", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
TOKENS = [*"[]{},?|>'\"#\n\t", ": ", "- ", "  ", "&a ", "*a ", "<<", "---", "0x", "0_", "1:3", "="]
TAGS = [
    f"!!{tag} " for tag in ("int", "float", "bool", "set", "binary", "omap", "timestamp", "map")
]
TEXTS = st.one_of(
    st.dictionaries(NAMES, VALUES, max_size=3).map(yaml.safe_dump),
    st.lists(st.sampled_from(TOKENS + TAGS) | NAMES, max_size=12).map("".join),
    st.tuples(NAMES, st.sampled_from(["", *TAGS]), st.text(max_size=8)).map(
        lambda parts: "{}: {}{}".format(*parts)
    ),
)


@settings(SEEDED, max_examples=300)
@given(TEXTS)
def test_any_text_gives_a_configuration_or_one_line(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "any.yaml"
    file.write_text(text, "utf-8")
    try:
        configuration = load_configuration(file)
    except InputError as error:
        lines = str(error).splitlines()
    else:
        again = Configuration.parse(nested(ros_parameters(configuration)))
        assert again.model_dump() == configuration.model_dump()
        return
    assert len(lines) == 1


def test_inherited_settings_beat_only_the_defaults(write):
    inherited = {"use_sim_time": True, "seed": 1, "sample_rate": 1.0}
    file = write("{seed: 2, sample_rate: 2.0}")

    configuration = load_configuration(file, {"sample_rate": 3.0}, inherited=inherited)

    assert (configuration.use_sim_time, configuration.seed) == (True, 2)
    assert configuration.sample_rate == 3


def test_every_setting_is_known_by_its_name_and_nothing_else_is():
    for profile in PROFILES:
        assert all(map(setting_named, ros_parameters(load_configuration(profile))))
    for name in ("robot", "monitor", "monitor.port", "seed.x", "channels", "channels.u", ""):
        assert setting_named(name) is None


def test_a_file_for_many_nodes_gives_only_what_is_addressed_to_ours(write):
    keys = {"/**": "seed", "/auv/learner": "respawn", "/rov/learner": "rate", "camera": "source"}
    file = write(
        yaml.safe_dump({key: {"ros__parameters": {name: 1}} for key, name in keys.items()})
    )

    assert set(shared_parameters(file, "/auv")) == {"seed", "respawn"}
