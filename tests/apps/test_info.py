import os
import re

from cli_support import succeed

import pullback


def test_info_names_the_version_the_threads_and_the_libraries():
    lines = succeed("info", env=os.environ | {"OMP_NUM_THREADS": "3"}).splitlines()
    facts = dict(re.split(r"\s{2,}", line, maxsplit=1) for line in lines)
    assert facts["Pullback"].startswith(pullback.__version__)
    assert facts["Threads"] == "3"
    assert facts["LLVM"].startswith("19.")
    assert facts["MPI"].startswith("Open MPI")
