"""Record expected outputs: `python -m tests.golden.record CASE...`, where a CASE may be a pattern such as 'smooth_*'.

Record a case again only when its behavior is meant to change, and review the diff of its file. A new case must
also pass with NUMBA_CPU_NAME=generic and OPENBLAS_CORETYPE=Nehalem: if rounding error decides a tie, change its data.
"""

import sys
from fnmatch import fnmatch

from .cases import CASES
from .comparison import write_record
from .registry import EXPECTED_DIRECTORY, run_case


def record_cases(patterns):
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names:
        sys.exit(f"no case matches {patterns}\n\n{__doc__}")
    for name in names:
        write_record(run_case(name), EXPECTED_DIRECTORY / f"{name}.json", significant_digits=8)
        print(name)


if __name__ == "__main__":
    record_cases(sys.argv[1:])
