"""One test for each use of pytest-xdist's private API."""

from types import SimpleNamespace

import pytest

from accel_harness.plugin.xdist.xdist_compat import DeviceAwareScheduling

pytestmark = pytest.mark.stand_in


class Node:
    def __init__(self, name):
        self.gateway = SimpleNamespace(id=name, spec=name)
        self.shutting_down = False
        self.received = []

    def send_runtest_some(self, indices):
        self.received += indices

    def shutdown(self):
        self.shutting_down = True


@pytest.mark.parametrize("gpu_items", [range(0), range(3), range(0, 40, 3), range(35, 40), range(40)])
def test_each_item_goes_once_to_a_worker_that_is_fit_for_it(gpu_items):
    options = {"tx": ["popen", "popen"], "maxschedchunk": None}
    config = SimpleNamespace(getvalue=options.get, getoption=options.get)
    runnable_items = {"laptop": [index not in gpu_items for index in range(40)], "gpu": [True] * 40}
    scheduler = DeviceAwareScheduling(config, None, runnable_items.get)
    nodes = laptop, gpu = Node("laptop"), Node("gpu")
    for node in nodes:
        scheduler.add_node(node)
        scheduler.add_node_collection(node, [f"test_{index}" for index in range(40)])
    scheduler.schedule()
    while scheduler.has_pending:
        for node in nodes:
            for index in scheduler.node2pending[node][:1]:
                scheduler.mark_test_complete(node, index)
    assert sorted(laptop.received + gpu.received) == list(range(40))
    assert set(laptop.received).isdisjoint(gpu_items)


def test_a_worker_in_another_folder_gets_no_copy_and_takes_relative_paths(faked, tmp_path):
    faked.tests("def test_a(device): pass")
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    (checkout / "test_it.py").write_bytes((faked.path / "test_it.py").read_bytes())
    worker = f"--tx=popen//chdir={checkout}"
    assert (
        faked.pytest("--dist=load", worker, "--harness-backends=cpu", "test_it.py").closing_line == "1 passed"
    )
    assert not (checkout / "_pytest").exists()
