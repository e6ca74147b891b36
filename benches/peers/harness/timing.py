"""The timing loop. `workers/protocol` implements the same loop for Rust."""

import math
import signal
import time
from dataclasses import dataclass

from .problem import RunOutput, TimedCall

MIN_SAMPLE_SECONDS = 2e-3  # Shorter calls are repeated within one sample.


class RunError(Exception):
    """An implementation failed or exceeded its timeout."""


@dataclass(frozen=True)
class RunConfig:
    """The sampling time, the best valid peer time, the forced back end and the runs per row."""

    sampling_seconds: float
    best_peer_seconds: float = 60.0
    backend: str | None = None
    round_count: int = 1

    @property
    def timeout_seconds(self) -> float:
        """The timeout of the first call, which also starts threads and incurs page faults."""
        return 0.5 + 4 * self.best_peer_seconds

    def should_stop_sampling(self, sample_seconds: list[float], total_seconds: float) -> bool:
        is_slower_than_best = (
            len(sample_seconds) >= 2
            and total_seconds > 0.05
            and min(sample_seconds) > 2 * self.best_peer_seconds
        )
        max_total_seconds = self.sampling_seconds * (1 if len(sample_seconds) >= 3 else 5)
        return is_slower_than_best or total_seconds >= max_total_seconds


@dataclass
class Measurement:
    """The minimum time, and for hotelling also the working memory and the selected solver."""

    seconds: float
    memory_bytes: int | None = None
    solver: str | None = None


def measure_time(
    call: TimedCall, config: RunConfig, use_timeout: bool = True
) -> tuple[float, RunOutput]:
    """Return the minimum time and the first output. On a timeout, SIGALRM kills the process."""
    signal.setitimer(signal.ITIMER_REAL, config.timeout_seconds if use_timeout else 0)
    start_time = time.perf_counter()
    output = call()
    total_seconds = time.perf_counter() - start_time
    signal.setitimer(signal.ITIMER_REAL, 0)
    sample_seconds = [total_seconds]
    while not config.should_stop_sampling(sample_seconds, total_seconds):
        call_count = math.ceil(MIN_SAMPLE_SECONDS / min(sample_seconds))
        start_time = time.perf_counter()
        for _ in range(call_count):
            call()
        elapsed_seconds = time.perf_counter() - start_time
        sample_seconds.append(elapsed_seconds / call_count)
        total_seconds += elapsed_seconds
    return min(sample_seconds), output
