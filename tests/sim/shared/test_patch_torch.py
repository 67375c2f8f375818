"""The list of what simcuda patches in torch."""

import pytest
import torch

from accel_harness import requires
from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.shared.patch_torch import check_all_applied, patch

pytestmark = requires(backend="simcuda")


def test_a_name_that_is_not_listed_is_refused():
    with pytest.raises(UnknownNameError, match=r"torch\._C\._cuda_innit is patched, but .* does not list it"):
        patch("torch._C", _cuda_innit=print)


def test_a_name_that_torch_lacks_is_refused(monkeypatch):
    monkeypatch.delattr(torch.cuda, "_compile_kernel")
    with pytest.raises(UnknownNameError, match=r"torch\.cuda\._compile_kernel, which torch .* lacks"):
        patch("torch.cuda", _compile_kernel=print)


def test_a_patch_that_was_undone_fails_the_check(monkeypatch):
    monkeypatch.setattr(torch._C, "_cuda_sleep", print)
    with pytest.raises(UnknownNameError, match=r"undone the patch of torch\._C\._cuda_sleep"):
        check_all_applied()
