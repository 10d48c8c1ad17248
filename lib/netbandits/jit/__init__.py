"""The interface to Numba: dispatch, state types, random numbers, and cache keys."""

import time

#: A source file that was modified after this time may differ from the code in memory.
IMPORT_TIME_NS = time.time_ns()
