"""Which of several equal elements an op picks, and which of several writes to one place stays."""

import itertools

import torch

from recorder.probes.helpers import cases


def numbered(x):
    return torch.arange(len(x)).to(x)


PICKS = {
    "sort": lambda x: x.sort().indices,
    "sort descending": lambda x: x.sort(descending=True).indices,
    "topk": lambda x: x.topk(max(2, len(x) // 3)).indices,
    "topk smallest": lambda x: x.topk(max(2, len(x) // 3), largest=False).indices,
    "topk unsorted": lambda x: x.topk(max(2, len(x) // 3), sorted=False).indices,
    "argmax": lambda x: x.argmax(),
    "max": lambda x: x.max(0).indices,
    "cummax": lambda x: x.cummax(0).indices,
    "median": lambda x: x.median(0).indices,
    "kthvalue": lambda x: x.kthvalue(len(x) // 2).indices,
    "mode": lambda x: x.mode().indices,
    "index_put": lambda x: x.new_zeros(4).index_put_((x.long(),), numbered(x)),
    "scatter": lambda x: x.new_zeros(4).scatter_(0, x.long(), numbered(x)),
    "index_copy": lambda x: x.new_zeros(4).index_copy_(0, x.long(), numbered(x)),
}
SIZES = (4, 6, 16, 32, 33, 100, 200, 3000, 5000)  # on both sides of where a kernel gives way to another


@cases({f"{name} of {size}": (PICKS[name], size) for name, size in itertools.product(PICKS, SIZES)})
def probe_pick(case):
    pick, size = case
    x = torch.randint(4, (size,), generator=torch.Generator().manual_seed(0)).float()
    first, *others = [pick(x.cuda()).flatten().tolist() for _ in range(3)]
    return {
        "picked": first[:64],
        "same_each_time": others == [first, first],
        "same_as_cpu": first == pick(x).flatten().tolist(),
    }
