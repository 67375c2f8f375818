"""The packages whose builds go with one build of torch."""

from __future__ import annotations

import re

# Each release of these is compiled against one build of torch, so all must come from one index.
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
# PyTorch's indexes have builds of these too, but not of every release, nor for every backend.
TORCH_ADD_ONS = (
    *("fbgemm-gpu", "fbgemm-gpu-genai", "torch-tensorrt", "torchao"),
    *("torchcodec", "torchrec", "torchtext", "xformers"),
)
TORCH_PACKAGES = (*TORCH_FAMILY, *TORCH_ADD_ONS)

_BUILD_TAG = re.compile(r"(?<=\d)\+[\w.]+")


def without_build_tag(requirement: str) -> str:
    """`torch==2.8.0` for `torch==2.8.0+cu126`, which then matches the build for any backend."""
    return _BUILD_TAG.sub("", requirement)
