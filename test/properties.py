"""Settings for property tests: the same examples on every run, and no limit on their time."""

from hypothesis import HealthCheck, settings

SEEDED = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
