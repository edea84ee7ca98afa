"""`inspect`: what a recording holds, and a draft of its configuration."""

from dataclasses import asdict

from uncertain_dynamics.cli import common


def inspect(
    sources: common.Sources,
    config: common.Config = None,
    settings: common.Set = None,
    as_json: common.Json = False,
) -> None:
    """List a source's topics with type, rate and gaps, and draft a configuration.

    The listing is printed as comments, so the whole output can be saved as the file.
    """
    from uncertain_dynamics.recordings.survey import survey

    given = common.configured(config, settings)
    with common.reading_progress() as progress:
        found = survey(sources, given, progress)
    if as_json:
        common.show(asdict(found), as_json)
        return
    rows = [["topic", "type", "messages", "rate", "gaps", "longest silence", "header lag"]]
    for topic in found.topics:
        rate = "-" if topic.rate is None else f"{topic.rate:.3g} Hz"
        lag = "-" if topic.header_lag is None else f"{topic.header_lag:.3g} s"
        silence = f"{topic.longest_silence:.3g} s"
        rows.append([topic.name, topic.type, str(topic.count), rate, str(topic.gaps), silence, lag])
    for line in [*common.aligned(rows), "", *found.notes]:
        print("# " * bool(line) + "".join(c if c.isprintable() else " " for c in line) or "#")
    print(found.draft, end="")
