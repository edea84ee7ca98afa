"""A limit on the time that a process may take to leave DDS.

If a peer leaves just as a process's last node is destroyed, Fast DDS can wait for ever, in
`DomainParticipant::set_listener`. No Python runs meanwhile, so only the kernel can end it.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

STUCK_LEAVING = -signal.SIGALRM  # the exit status of a node that had done and saved all its work
_LIMIT = 8.0  # seconds, which is less than `run` and `ros2 launch` wait before they kill


@contextmanager
def limit_on_leaving(seconds: float = _LIMIT) -> Iterator[None]:
    """End the process with STUCK_LEAVING if the block takes longer."""
    before = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *before)
