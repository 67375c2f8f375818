"""Data on its way to and from the GPU: pinned memory, copies, files, other libraries and mixed devices."""

import copy
import io
import pickle

import numpy as np
import torch
import torch.nn.functional as F

from recorder.observe import describe
from recorder.probes.helpers import (
    attempt,
    cases,
    cuda,
    keep_busy,
    ones,
    outcome,
    rand,
)


def pinned(*shape):
    return torch.ones(shape).pin_memory()


def reloaded(value, save=(), **load):
    file = io.BytesIO()
    torch.save(value, file, **dict(save))
    file.seek(0)
    return torch.load(file, **load)


def probe_what_stays_pinned():
    x = pinned(4, 4)
    made = {
        "view": x[1:],
        "clone": x.clone(),
        "add": x + 1,
        "empty_like": torch.empty_like(x),
        "half": x.half(),
        "deepcopy": copy.deepcopy(x),
        "from_numpy": torch.from_numpy(x.numpy()),
        "loaded": reloaded(x),
        "numpy_offset": torch.from_numpy(x.numpy()[1:]),
        "new_empty": x.new_empty(2),
        "cuda": x.cuda(),
        "no_elements": pinned(0),
        "shared": pinned(2).share_memory_(),
    }
    return {name: tensor.is_pinned() for name, tensor in made.items()} | {"same": x.pin_memory() is x}


def probe_pinned_tensor_grows():
    return pinned(1).resize_(1000).is_pinned()


def probe_pinning_arguments():
    return {
        "cuda_tensor": outcome(ones(1).pin_memory),
        "cuda_factory": outcome(torch.empty, 1, device="cuda", pin_memory=True),
        "expanded": outcome(torch.ones(1).expand(3).pin_memory),
        "sparse": attempt(lambda: torch.eye(2).to_sparse().pin_memory().is_pinned()),
        "strides": torch.ones(2, 3).t().pin_memory().stride(),
        "meta": outcome(torch.ones(1, device="meta").pin_memory),
        "grad": type(torch.ones(1, requires_grad=True).pin_memory().grad_fn).__name__,
        "storage": attempt(lambda: torch.ones(1).untyped_storage().pin_memory().is_pinned()),
    }


def probe_non_blocking_result():
    x = ones(4)
    made = [x.to("cpu", non_blocking=True), x.to("cpu", torch.half, non_blocking=True), x.cpu()]
    kind = type(made[0]).__name__
    torch.cuda.synchronize()
    return [kind] + [tensor.is_pinned() for tensor in made]


@cases(
    to_pinned=lambda: pinned(4),
    to_pageable=lambda: torch.ones(4),
    to_pinned_with_gaps=lambda: pinned(8)[::2],
    to_pinned_of_other_dtype=lambda: torch.ones(4, dtype=torch.double).pin_memory(),
)
def probe_read_before_copy_ends(make):
    """Whether the host sees the new values at once, while the stream is held up."""
    target, source = make(), ones(4) * 2
    make().copy_(source)
    keep_busy()
    target.copy_(source, non_blocking=True)
    return target.tolist()


@cases(pinned=lambda: pinned(4), pageable=lambda: torch.ones(4), pinned_with_gaps=lambda: pinned(8)[::2])
def probe_source_changed_after_copy(make):
    source, target = make(), ones(4)
    keep_busy()
    target.copy_(source, non_blocking=True)
    source.fill_(5)
    return target


def probe_strides_across_devices():
    x = torch.ones(2, 3, 4, 5)
    views = {
        "permuted": lambda t: t.permute(2, 0, 3, 1),
        "gaps": lambda t: t[:, :, ::2].transpose(0, 1),
        "expanded": lambda t: t[:1].expand(3, -1, -1, -1),
    }
    return {name: [view(x).cuda().stride(), view(x.cuda()).cpu().stride()] for name, view in views.items()}


def probe_conjugate_and_negative_bits():
    x = torch.tensor([1 + 2j])
    return [
        x.conj().cuda().is_conj(),
        x.cuda().conj().cpu().is_conj(),
        torch.view_as_real(x.conj().cuda().resolve_conj()),
        x.conj().imag.cuda(),
    ]


def probe_save_and_load():
    x = rand(4, 4)
    base, view = reloaded([x, x[1:].t()])
    locations = []
    reloaded(x, map_location=lambda storage, location: locations.append([storage.device, location]))
    return {
        "view": describe(view),
        "shares": base.untyped_storage().data_ptr() == view.untyped_storage().data_ptr(),
        "locations": locations,
        "to_cpu": reloaded(x, map_location="cpu").device,
        "to_cuda": reloaded(x.cpu(), map_location="cuda").device,
        "absent": outcome(reloaded, x, map_location="cuda:7"),
        "legacy": reloaded(x, {"_use_new_zipfile_serialization": False}).device,
    }


def probe_pickle_and_copy():
    x = rand(2, 3, grad=True)
    x.sum().backward()
    return [
        describe(pickle.loads(pickle.dumps(x.detach().t()))),
        copy.deepcopy(x).grad.device,
        copy.copy(x).data_ptr() == x.data_ptr(),
    ]


def probe_dlpack():
    x = rand(2, 3).t()
    y = torch.from_dlpack(x)
    return {
        "device": [int(part) for part in x.__dlpack_device__()],
        "layout": describe(y),
        "shares": y.data_ptr() == x.data_ptr(),
        "pinned": [int(part) for part in pinned(1).__dlpack_device__()],
        "stream_0": outcome(x.__dlpack__, stream=0),
        "capsule": torch.from_dlpack(torch.utils.dlpack.to_dlpack(x)).device,
        "numpy": outcome(np.from_dlpack, x),
    }


def probe_cuda_array_interface():
    x = rand(2, 3).t()
    interface = x.__cuda_array_interface__
    holder = type("Holder", (), {"__cuda_array_interface__": interface})()
    return {key: value for key, value in interface.items() if key != "data"} | {
        "back": attempt(lambda: describe(torch.as_tensor(holder, device="cuda"))),
        "on_cpu": hasattr(x.cpu(), "__cuda_array_interface__"),
        "shares": attempt(lambda: torch.as_tensor(holder, device="cuda").data_ptr() == x.data_ptr()),
    }


def probe_numpy():
    x = ones(2)
    return {
        "numpy": outcome(x.numpy),
        "force": outcome(x.numpy, force=True),
        "asarray": outcome(np.asarray, x),
        "list_of_scalars": outcome(np.array, [x[0], x[1]]),
        "float64": outcome(np.float64, x[0]),
        "mean": outcome(np.mean, x),
        "tensor_plus_array": outcome(lambda: x + np.ones(2)),
        "array_plus_tensor": outcome(lambda: np.ones(2) + x),
        "scalar_times": attempt(lambda: (np.float32(2) * x).device),
        "as_index": outcome(lambda: np.ones(2)[x.long()]),
        "scalar_index": outcome(lambda: np.ones(2)[x.long()[0]]),
        "array_index": outcome(lambda: x[np.array([0])]),
    }


def probe_storage():
    x = ones(4)
    storage = x.untyped_storage()
    seen = {
        "shared": x.is_shared(),
        "share": x.share_memory_() is x,
        "bytes": storage.tolist()[:4],
        "resizable": storage.resizable(),
        "set_cpu": outcome(ones(1).set_, torch.ones(1).untyped_storage()),
        "apply": outcome(x.apply_, abs),
        "mkldnn": outcome(x.to_mkldnn),
    }
    storage.resize_(0)
    return seen | {"freed": [storage.nbytes(), storage.data_ptr()]}


def probe_data_and_grad_across_devices():
    parameter = torch.nn.Parameter(torch.ones(2))
    wrong_grad = outcome(setattr, parameter, "grad", ones(2))
    parameter.data = ones(2)
    return [
        wrong_grad,
        parameter.device,
        torch.tensor([ones(), ones()]).device,
        torch.as_tensor(ones(1), dtype=torch.half).device,
    ]


@cases(
    scalar_in_place=lambda: torch.tensor(1.0).add_(ones()),
    scalar_first=lambda: torch.tensor(2.0) ** ones(2),
    cuda_scalar_with_cpu=lambda: torch.ones(2) * ones(),
    where_condition=lambda: torch.where(torch.tensor(True), ones(2), ones(2)),
    clamp_bound=lambda: ones(2).clamp(min=torch.tensor(2.0)),
    lerp_weight=lambda: ones(2).lerp(ones(2), torch.tensor(0.5)),
    addcmul_scalar=lambda: torch.addcmul(ones(2), torch.tensor(2.0), ones(2)),
    stack_scalars=lambda: torch.stack([ones(), torch.tensor(1.0)]),
    cat_with_empty=lambda: torch.cat([torch.empty(0), ones(2)]),
    cpu_by_cuda_scalar=lambda: torch.ones(2)[cuda(0)],
    cpu_by_cuda_mask=lambda: torch.ones(2)[cuda([True, False])],
    put_cpu_values=lambda: ones(2).index_put_((cuda([0, 1]),), torch.ones(2)),
    fill_cpu_with_cuda=lambda: torch.ones(2).masked_fill(torch.tensor([True, False]), ones()),
    repeat_counts=lambda: ones(2).repeat_interleave(torch.tensor([1, 2])),
    split_points=lambda: ones(4).tensor_split(cuda([1]))[0],
    loss_scalar_target=lambda: F.mse_loss(ones(), torch.tensor(1.0)),
    normal_std=lambda: torch.normal(ones(2), torch.tensor(1.0)),
    linspace_ends=lambda: torch.linspace(ones(), ones(), 3),
)
def probe_mixed_devices(compute):
    return compute().device
