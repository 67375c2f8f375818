import pytest

from accel_harness.hardware.cpu import host_memory


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("memory.max", "1048576\n", 1048576),
        ("memory.max", "max\n", None),
        ("memory/memory.limit_in_bytes", "4096\n", 4096),
        ("memory/memory.limit_in_bytes", "9223372036854771712\n", None),
    ],
)
def test_a_containers_limit_caps_the_hosts_memory(tmp_path, name, text, expected):
    physical = host_memory(tmp_path)
    path = tmp_path / "sys/fs/cgroup" / name
    path.parent.mkdir(parents=True)
    path.write_text(text)
    assert host_memory(tmp_path) == (expected or physical)
