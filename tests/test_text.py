import fnmatch
import itertools
from pathlib import Path

import pytest

from accel_harness.text import MIB, matches_wildcards, read_bounded, without_credentials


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


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (
            "git+https://me:secret@example.com/h@v1#subdirectory=a",
            "git+https://example.com/h@v1#subdirectory=a",
        ),
        ("https://secret@example.com:8080/h.whl?token=secret", "https://example.com:8080/h.whl"),
        ("git+ssh://git@example.com/h@v1", "git+ssh://git@example.com/h@v1"),
        ("git+ssh://git:secret@example.com/h", "git+ssh://git@example.com/h"),
        ("file:///home/a@b/h", "file:///home/a@b/h"),
        ("vendor/a@b?.whl", "vendor/a@b?.whl"),
    ],
)
def test_a_url_loses_only_what_may_be_secret(url, expected):
    assert without_credentials(url) == expected
