import fnmatch
import itertools
from pathlib import Path

import pytest

from accel_harness.text import MIB, matches_wildcards, read_bounded


def test_a_file_is_read_up_to_the_limit_and_no_further(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"x" * MIB)
    assert len(read_bounded(path, MIB)) == MIB
    for endless in (path, Path("/dev/zero")):
        with pytest.raises(OSError, match=r"larger than the limit of 0\.5 MiB"):
            read_bounded(endless, MIB // 2)


def test_wildcards_agree_with_fnmatch():
    def words(letters):
        return ["".join(word) for size in range(5) for word in itertools.product(letters, repeat=size)]

    for pattern, text in itertools.product(words("ab*"), words("ab")):
        assert matches_wildcards(pattern, text) == fnmatch.fnmatchcase(text, pattern), (pattern, text)


def test_only_the_star_is_special_and_many_stars_are_no_trouble():
    assert matches_wildcards("test[a]?*", "test[a]?-cpu")
    assert not matches_wildcards("*a" * 50 + "*b", "a" * 5000)
