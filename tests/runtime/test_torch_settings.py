"""Every global setting of torch that is restored after a case, on the real torch."""

import warnings

import pytest
import torch

from accel_harness.runtime import torch_compat, torch_settings

# (a statement that changes a setting, an expression that shows it)
CHANGES = [
    ("torch.set_default_device('cpu')", "torch.overrides.has_torch_function((torch.ones(1),))"),
    ("torch.set_default_device('meta')", "torch.ones(1).device"),
    ("torch.set_default_dtype(torch.half)", "torch.ones(1).dtype"),
    ("torch.set_default_tensor_type(torch.DoubleTensor)", "torch.ones(1).dtype"),
    ("torch.set_grad_enabled(False)", "torch.is_grad_enabled()"),
    ("torch.autograd.set_detect_anomaly(True, check_nan=False)", "torch.is_anomaly_enabled()"),
    (
        "torch.autograd.set_multithreading_enabled(not torch_compat.is_autograd_multithreaded())",
        "torch_compat.is_autograd_multithreaded()",
    ),
    ("torch.set_autocast_enabled('cpu', True)", "(torch.eye(2) @ torch.eye(2)).dtype"),
    ("torch.set_autocast_dtype('cpu', torch.half)", "torch.get_autocast_dtype('cpu')"),
    ("torch.set_autocast_enabled(True)", "torch.is_autocast_enabled()"),
    ("torch.set_autocast_cache_enabled(False)", "torch.is_autocast_cache_enabled()"),
    ("torch.set_num_threads(torch.get_num_threads() + 1)", "torch.get_num_threads()"),
    ("torch.set_flush_denormal(True)", "torch.tensor(1e-323, dtype=torch.double).mul(1).item() > 0"),
    ("torch.set_printoptions(precision=1)", "repr(torch.tensor(0.123))"),
    ("torch.set_warn_always(True)", "torch.is_warn_always_enabled()"),
    ("torch.set_float32_matmul_precision('high')", "torch.get_float32_matmul_precision()"),
    ("torch.use_deterministic_algorithms(True)", "torch.are_deterministic_algorithms_enabled()"),
    ("torch.backends.cuda.enable_flash_sdp(False)", "torch.backends.cuda.flash_sdp_enabled()"),
    ("torch.backends.cuda.enable_math_sdp(False)", "torch.backends.cuda.math_sdp_enabled()"),
    ("torch.backends.cuda.enable_cudnn_sdp(False)", "torch.backends.cuda.cudnn_sdp_enabled()"),
    ("torch.backends.cuda.enable_mem_efficient_sdp(False)", "torch.backends.cuda.mem_efficient_sdp_enabled()"),
    ("torch.backends.mha.set_fastpath_enabled(False)", "torch.backends.mha.get_fastpath_enabled()"),
    ("torch.sparse.check_sparse_tensor_invariants.enable()", "torch.sparse.check_sparse_tensor_invariants.is_enabled()"),
    ("torch.__future__.set_swap_module_params_on_conversion(True)", "torch.__future__.get_swap_module_params_on_conversion()"),
    ("torch.__future__.set_overwrite_module_params_on_conversion(True)", "torch.__future__.get_overwrite_module_params_on_conversion()"),
]  # fmt: skip
SWITCHES = [
    "backends.cuda.matmul.allow_tf32",
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_fp16_accumulation",
    "backends.cudnn.allow_tf32",
    "backends.cudnn.enabled",
    "backends.cudnn.benchmark",
    "backends.cudnn.deterministic",
    "backends.mkldnn.enabled",
    "backends.mkldnn.deterministic",
    "utils.deterministic.fill_uninitialized_memory",
]
CHANGES += [(f"torch.{switch} = not torch.{switch}", f"torch.{switch}") for switch in SWITCHES]


@pytest.fixture(autouse=True)
def start():
    """The settings before the test, which the rest of this suite gets back."""
    values = torch_settings.snapshot("cpu")
    with torch.backends.__allow_nonbracketed_mutation():  # importing torch's test helpers forbids it
        yield values
        torch_settings.restore("cpu", values)


@pytest.mark.parametrize(("change", "observation"), CHANGES, ids=[change for change, _ in CHANGES])
def test_a_setting_is_restored(start, change, observation):
    before = eval(observation)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(change)
    assert eval(observation) != before
    torch_settings.restore("cpu", start)
    assert eval(observation) == before


def test_nothing_reaches_the_next_case_even_from_the_one_that_imports_torch(project):
    project.declare('backends = "cpu"\nmodes = "eager"')
    project.tests("""
        import sys

        @pytest.mark.parametrize("turn", [1, 2, 3])
        def test_changes(mode, turn):
            assert ("torch" in sys.modules) == (turn > 1)
            import torch

            assert torch.is_grad_enabled()
            assert not torch.overrides.has_torch_function((torch.ones(1),))
            torch.set_grad_enabled(False)
            torch.set_default_device("cpu")
    """)
    assert project.run(*project.pytest_command()).passed().closing_line == "3 passed"


def test_a_default_device_that_was_chosen_before_comes_back():
    torch.set_default_device("meta")
    chosen = torch_settings.snapshot("cpu")
    torch.set_default_device(None)
    torch_settings.restore("cpu", chosen)
    assert torch.ones(1).is_meta


def test_a_getter_that_warns_fails_nothing(monkeypatch):
    def warn():
        warnings.warn("Please use the new API settings to control TF32 behavior", stacklevel=1)
        return "highest"

    monkeypatch.setattr(torch, "get_float32_matmul_precision", warn)
    monkeypatch.setattr(torch_settings, "_available_settings", torch_settings._available_settings.__wrapped__)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        values = torch_settings.snapshot("cpu")
        torch.set_grad_enabled(False)
        torch_settings.restore("cpu", values)
    assert values["get_float32_matmul_precision"] == "highest"
    assert torch.is_grad_enabled()


def test_the_default_tensor_types_device():
    assert torch_compat.default_tensor_type_device() == "cpu"
