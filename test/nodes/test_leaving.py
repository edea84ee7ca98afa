import subprocess
import sys

import pytest

from uncertain_dynamics.nodes.runtime.leaving import STUCK_LEAVING

PROGRAM = """
import time
from uncertain_dynamics.nodes.runtime.leaving import limit_on_leaving

with limit_on_leaving(1.0):
    {work}
time.sleep(1.5)
"""


# The sum is one call that keeps the GIL, as the hang in DDS does.
@pytest.mark.parametrize(("work", "status"), [("sum(range(10**15))", STUCK_LEAVING), ("pass", 0)])
def test_only_a_process_that_is_stuck_is_ended(work, status):
    command = [sys.executable, "-c", PROGRAM.format(work=work)]
    assert subprocess.run(command, check=False, timeout=60).returncode == status
