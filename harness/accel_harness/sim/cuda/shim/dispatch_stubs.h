// DispatchStub: the kernels that torch's shared code calls by device type, without the dispatcher.
//
// A CPU build has none of these for CUDA, and a CUDA build's need a GPU. Ours are given cuda tensors.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/native/DispatchStub.h>

#include <optional>

#include "python.h"

// Only the layout of a stub matters here, and their own headers are large.
namespace at::native {
extern DispatchStubImpl _fused_sdp_choice_stub;
extern DispatchStubImpl flatten_indices_stub;
extern DispatchStubImpl nested_dense_elementwise_stub;
}  // namespace at::native

namespace simcuda {

// Python answers, in cuda_rules/attention.py.
inline int64_t choose_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                const std::optional<at::Tensor>& mask, double dropout, bool is_causal,
                                std::optional<double>, bool enable_gqa) {
  return call_python("harness_simcuda::choose_attention",
                     {query, key, value, mask, dropout, is_causal, enable_gqa})[0]
      .toInt();
}

// The row-major position of each of a sparse tensor's indices.
inline at::Tensor flatten_indices(const at::Tensor& indices, c10::IntArrayRef sizes) {
  at::Tensor positions = indices.select(0, 0).to(at::kLong);
  for (int64_t dim = 1; dim < indices.size(0); dim++) {
    positions = indices.select(0, dim).add(positions, sizes[dim]);
  }
  return positions;
}

enum class NestedDenseOp : uint8_t { ADD, MUL };  // torch's NESTED_DENSE_OP

// Combines each sequence of a nested tensor with its own row of a dense one.
inline void combine_nested_with_dense(at::Tensor& result, const at::Tensor& nested, const at::Tensor& dense,
                                      const NestedDenseOp& op) {
  for (int64_t i = 0; i < dense.size(0); i++) {
    at::Tensor sequence = nested.select(0, i);
    at::Tensor row = dense.select(0, i).flatten();
    result.select(0, i).copy_(op == NestedDenseOp::ADD ? sequence.add(row) : sequence.mul(row));
  }
}

inline void install_dispatch_stubs() {
  using namespace at::native;
  _fused_sdp_choice_stub.cuda_dispatch_ptr = reinterpret_cast<void*>(choose_attention);
  flatten_indices_stub.cuda_dispatch_ptr = reinterpret_cast<void*>(simcuda::flatten_indices);
  nested_dense_elementwise_stub.cuda_dispatch_ptr = reinterpret_cast<void*>(combine_nested_with_dense);
}

}  // namespace simcuda

extern "C" [[gnu::visibility("default")]] void simcuda_install_dispatch_stubs() {
  simcuda::install_dispatch_stubs();
}
