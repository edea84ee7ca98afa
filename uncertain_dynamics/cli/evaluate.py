"""`evaluate`: offline learning, scored on the end of a recording."""

from dataclasses import asdict

from uncertain_dynamics.cli import common


def evaluate(
    source: common.Source,
    preset: common.Preset = None,
    config: common.Config = None,
    seed: common.Seed = None,
    settings: common.Set = None,
    as_json: common.Json = False,
) -> None:
    """Learn the first 80% of a recording in order, and score the model on the last 20%."""
    from uncertain_dynamics.configuration import load_configuration
    from uncertain_dynamics.evaluation import offline
    from uncertain_dynamics.evaluation.dataset import read_dataset
    from uncertain_dynamics.recordings.source import open_source

    flags = common.overrides(settings, preset=preset, seed=seed)
    recording, configuration = open_source(source, load_configuration(config, flags))
    data, dropped = read_dataset(recording, configuration)
    for line in recording.notes:
        common.note(line)
    with common.progress_bar() as bar:
        task = bar.add_task("learning", total=1)
        result, _ = offline.evaluate(data, configuration, lambda x: bar.update(task, completed=x))
    heading = {"source": recording.name, "preset": configuration.learner.preset}
    common.show(heading | asdict(result) | {"dropped": dict(dropped)}, as_json)
