import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import resource
from reduce_svm.runtime.allocator import reusing_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        b"x" * 1_000_000
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

first = faults()
with reusing_memory():
    inside = faults()
print(first, inside, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_memory_is_reused_inside_and_returned_afterwards():
    environment = {**os.environ, "MALLOC_TRIM_THRESHOLD_": "65536"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    first, inside, after = map(int, output.split())
    assert inside < first / 10
    assert after > first / 2
