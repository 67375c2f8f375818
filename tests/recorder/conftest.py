"""The tests of ci/recorder. No GPU is involved in any of them."""

import sys

from support.project import REPOSITORY

sys.path.append(str(REPOSITORY / "ci"))
if sys.platform != "linux":  # simcuda needs it
    collect_ignore_glob = ["*"]
