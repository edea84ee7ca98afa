import pytest

from uncertain_dynamics.nodes.runtime.links import Links, unmatched_topics


@pytest.mark.parametrize(
    ("learner", "monitor", "decision", "expected"),
    [
        (2, 1, 1, []),
        (3, 1, 1, []),  # Someone else listens too.
        (1, 1, 1, ["/prediction"]),
        (2, 1, 0, ["/prediction"]),
    ],
)
def test_both_ends_of_every_link_must_have_matched(learner, monitor, decision, expected):
    nodes = [
        Links(publishers=[("/prediction", learner), ("/unheard", 0)]),
        Links(subscriptions=[("/prediction", monitor), ("/unpublished", 0)]),
        Links(subscriptions=[("/prediction", decision)]),
    ]

    assert unmatched_topics(nodes) == expected
