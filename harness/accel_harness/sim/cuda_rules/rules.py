"""The words of the rules: where torch writes each down, why it holds, and the usual fix.

Paths are under aten/src/ATen in torch's source, unless they start with `torch`. No GPU has checked the rows.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    """One kind of thing that CUDA refuses. `why` and `fix` may have fields, such as `{op}`."""

    name: str
    source: str
    why: str
    fix: str

    def message(self, cuda_says: str, **fields: object) -> str:
        """CUDA's own words, which tests may match, and then ours."""
        why = self.why.format(**fields)
        return f"{cuda_says.removesuffix('.')}. {why}\nLikely fix: {self.fix.format(**fields)}"


MISSING_DTYPE = Rule(
    "missing-dtype",
    "OpInfo's dtypesIfCUDA",
    "CUDA has no {dtype} kernel for {op}, whatever the CPU has.",
    "convert to a dtype that it has, as with x.float() or x.double(), and convert the result back.",
)
MISSING_OP = Rule(
    "missing-op",
    "native/native_functions.yaml",
    "Only the CPU has a kernel for it.",
    "call it on x.cpu(), and move the result back.",
)
CPU_ONLY_CUSTOM_OP = Rule(
    "cpu-only-custom-op",
    "core/dispatch/OperatorEntry.cpp",
    "Its kernel is registered for the CPU alone.",
    "register one for CUDA too, or leave out device_types if the function works on any device.",
)
MIXED_NORM_DTYPES = Rule(
    "mixed-norm-dtypes",
    "native/cuda/layer_norm_kernel.cu, native/cuda/group_norm_kernel.cu",
    "Only the CPU's {op} takes float32 parameters with a {dtype} input.",
    "convert the module with module.to(x.dtype), or run it under torch.autocast.",
)
SIZE_LIMIT = Rule(
    "size-limit",
    "sim/facts/size_limits.toml",
    "On CUDA, {op} takes {takes}, and the shape of its `{argument}` is {sizes}.",
    "{fix}",
)
BELOW_CAPABILITY = Rule(
    "below-capability",
    "native/cuda/ScaledBlas.cpp",
    "A float8 product needs compute capability 8.9, and this GPU has {capability}.",
    "choose the dtype by torch.cuda.get_device_capability(), "
    "or choose another `gpu` under [tool.harness.backend.simcuda].",
)
FLOAT8_PAIR = Rule(
    "float8-pair",
    "native/cuda/ScaledBlas.cpp",
    "cuBLAS multiplies float8_e4m3fn by itself or by float8_e5m2, and no other float8.",
    "make one operand float8_e4m3fn, and the other that or float8_e5m2.",
)

RNN_BACKWARD_IN_EVAL = Rule(
    "rnn-backward-in-eval",
    "native/cudnn/RNN.cpp",
    "The layer ran in eval mode, so cuDNN kept nothing for a backward pass.",
    "run the forward pass under `with torch.backends.cudnn.flags(enabled=False):`, "
    "or call .train() on that layer.",
)
RNN_STATE_LAYOUT = Rule(
    "rnn-state-layout",
    "native/cudnn/RNN.cpp",
    "cuDNN takes no initial state that is expanded, transposed or sliced with gaps.",
    "pass state.contiguous().",
)
ATTENTION_SECOND_ORDER = Rule(
    "attention-second-order",
    "torchgen's derivatives.yaml, native/transformers/cuda/sdp_utils.cpp",
    "CUDA chooses a fused kernel for the attention at {place}, which has only a first, backward derivative.",
    "run the forward pass under `with torch.nn.attention.sdpa_kernel(SDPBackend.MATH):`.",
)
ATTENTION_ARGUMENTS = Rule(
    "attention-arguments",
    "native/transformers/cuda: attention.cu, flash_attn/flash_api.cpp, mem_eff_attention/kernel_forward.h",
    "CUDA's fused kernel {op} takes fewer inputs than the math kernel.",
    "give it contiguous operands and a mask in the query's dtype, "
    "or call scaled_dot_product_attention under `with torch.nn.attention.sdpa_kernel(SDPBackend.MATH):`.",
)
NO_ATTENTION_KERNEL = Rule(
    "no-attention-kernel",
    "native/transformers/cuda/sdp_utils.cpp",
    "The math kernel is turned off. {obstacles}.",
    "allow SDPBackend.MATH as well, or give the fused kernel inputs that it takes.",
)

NONDETERMINISTIC = Rule(
    "nondeterministic",
    "the docstring of torch.use_deterministic_algorithms, and the kernels' calls of alertNotDeterministic",
    "CUDA's kernel for {op} depends on the order in which its threads finish.",
    "compute that step on the CPU or with other ops, or pass warn_only=True.",
)
LSTSQ_DRIVER = Rule(
    "lstsq-driver",
    "the docstring of torch.linalg.lstsq",
    "CUDA has only `gels`, which assumes full rank.",
    "use torch.linalg.pinv(A) @ B, or solve on the CPU.",
)
DEVICE_ASSERT = Rule(
    "device-assert",
    "CUDA_KERNEL_ASSERT in native/cuda",
    "In {op} at {place}: {cause}. On CUDA this is no exception that can be handled: "
    "every later use of the GPU in this process fails too.",
    "check the values before the call. An index must be below the size, and a class below their number.",
)

HOST_RACE = "A data race between the host and a CUDA stream"  # CUDA itself has no words for one
READ_BEFORE_COPY_ENDS = Rule(
    "read-before-copy-ends",
    "native/Copy.cpp, native/cuda/Copy.cu",
    "The non_blocking copy at {first} may still be filling a CPU tensor when {second} uses it.",
    "call torch.cuda.synchronize(), or wait for an event, in between; or leave out non_blocking.",
)
PINNED_SOURCE_REUSED = Rule(
    "pinned-source-reused",
    "native/cuda/Copy.cu",
    "The non_blocking copy at {first} may still be reading a pinned tensor when {second} writes to it.",
    "record an event after the copy and synchronize it before the buffer is reused, or use a new buffer.",
)
PINNED_SOURCE_CHANGED = Rule(
    "pinned-source-changed",
    "native/cuda/Copy.cu",
    "The non_blocking copy at {first} may still be reading a pinned tensor, "
    "and before {second} something changed its memory through a NumPy array or another view.",
    PINNED_SOURCE_REUSED.fix,
)
STREAM_RACE = Rule(
    "stream-race",
    "torch/cuda/_sanitizer.py",
    "Nothing makes the second of these wait for the first:\n  {first}\n  {second}",
    "make the later stream wait, with later.wait_stream(earlier) or with an event.",
)
MEMORY_REUSED = Rule(
    "memory-reused",
    "c10/cuda/CUDACachingAllocator.cpp",
    "A tensor was freed while another stream was using it, and a new tensor was given its memory. Nothing "
    "makes the second of these wait for the first:\n  {first}\n  {second}",
    "call tensor.record_stream(stream) for the stream of the first, or keep the tensor until the stream that "
    "allocated it has waited for that one.",
)
PAGEABLE_COPY_IN_CAPTURE = Rule(
    "pageable-copy-in-capture",
    "native/cuda/Copy.cu",
    "A graph can repeat a copy only from or to memory that stays where it is.",
    "pin the CPU tensor before the capture, or copy it before each replay.",
)
TRITON_WRONG_DEVICE = Rule(
    "triton-wrong-device",
    "Triton's backends/nvidia/driver.py",
    "Triton launches {kernel} on the current device, cuda:{current}, and that tensor is on {device}.",
    "launch it under `with torch.cuda.device(x.device):`.",
)
