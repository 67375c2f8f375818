from hypothesis import given
from hypothesis import strategies as st

from accel_harness.hardware.registry import load_backend
from accel_harness.hardware.rotation import rotation_variables
from support.seeded import seeded

INDICES = st.lists(st.integers(0, 7).map(str), unique=True, min_size=2)
UUIDS = st.lists(st.uuids().map("GPU-{}".format), unique=True, min_size=2, max_size=8)
JUNK = st.sampled_from(["", ",", ",-1,5", ",99"])


def rotations(backend, env, count):
    return [rotation_variables(load_backend(backend), env, count, worker) for worker in range(2 * count)]


@seeded(40)
@given(st.one_of(INDICES, UUIDS), JUNK)
def test_cuda_workers_share_out_exactly_the_visible_devices(visible, junk):
    found = rotations("cuda", {"CUDA_VISIBLE_DEVICES": ",".join(visible) + junk}, len(visible))
    lists = [each["CUDA_VISIBLE_DEVICES"].split(",") for each in found]
    assert all(sorted(each) == sorted(visible) for each in lists)
    assert [each[0] for each in lists] == visible * 2


@seeded(40)
@given(st.one_of(INDICES, UUIDS), st.data())
def test_hip_indexes_what_rocr_leaves(rocr, data):
    env = {"ROCR_VISIBLE_DEVICES": ",".join(rocr)}
    hip = list(map(str, range(len(rocr))))
    variable = data.draw(st.sampled_from([None, "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]))
    if variable:
        hip = data.draw(st.lists(st.sampled_from(hip), unique=True, min_size=2))
        env[variable] = ",".join(hip)
    found = rotations("rocm", env, len(hip))
    variable = variable or "HIP_VISIBLE_DEVICES"
    assert all(
        list(each) == [variable] and sorted(each[variable].split(",")) == sorted(hip) for each in found
    )
    assert [each[variable].split(",")[0] for each in found] == hip * 2


def test_examples():
    assert rotations("cuda", {"CUDA_VISIBLE_DEVICES": "3,1"}, 2)[1] == {"CUDA_VISIBLE_DEVICES": "1,3"}
    assert rotations("cuda", {}, 3)[1] == {"CUDA_VISIBLE_DEVICES": "1,2,0"}
    assert rotation_variables(load_backend("cuda"), {"CUDA_VISIBLE_DEVICES": ""}, 0, 1) == {}
    assert rotation_variables(load_backend("cuda"), {"CUDA_VISIBLE_DEVICES": ""}, 2, 1) == {}
    assert rotation_variables(load_backend("xpu"), {"ZE_AFFINITY_MASK": "0,1"}, 2, 1) == {}
