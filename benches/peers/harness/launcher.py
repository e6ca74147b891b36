"""Runs a command, then prints its time in seconds and its peak resident bytes on a new line.

A process inherits its parent's peak resident size, so the harness cannot measure it directly.
"""

import os
import sys
import time

start_time = time.perf_counter()
_, wait_status, resource_usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\n{time.perf_counter() - start_time} {resource_usage.ru_maxrss * 1024}", end="")
sys.exit(wait_status != 0)
