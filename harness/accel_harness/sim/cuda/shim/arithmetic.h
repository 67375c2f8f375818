// Device kernels for the ops that CUDA computes in another way than the CPU. facts/arithmetic.toml says
// which op has which, and where torch's source shows it.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/mul_ops.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <string_view>

#include "device_kernels.h"

namespace simcuda {

// One call of such a kernel. Its results take the place of its arguments on the stack.
class HostCall {
 public:
  HostCall(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack)
      : op_(op), keys_(keys), stack_(*stack), start_(stack->size() - op.schema().arguments().size()) {}

  // The arguments, and after `run_on_cpu` or `finish` the results.
  std::span<c10::IValue> values() const { return std::span(stack_).subspan(start_); }

  // None if the schema has no such argument.
  c10::IValue argument(std::string_view name) const {
    auto index = op_.schema().argumentIndexWithName(name);
    return index ? values()[*index] : c10::IValue();
  }

  bool writes(size_t index) const {
    const c10::AliasInfo* alias = op_.schema().arguments()[index].alias_info();
    return alias && alias->isWrite();
  }

  void run_on_cpu() { op_.redispatchBoxed(keys_.remove(DEVICE_KERNEL_KEY), &stack_); }

  void finish(at::Tensor result) {
    stack_.resize(start_);
    stack_.emplace_back(std::move(result));
  }

 private:
  const c10::OperatorHandle& op_;
  c10::DispatchKeySet keys_;
  c10::Stack& stack_;
  size_t start_;
};

inline bool is_number(const at::Tensor& tensor) { return tensor.unsafeGetTensorImpl()->is_wrapped_number(); }

// CUDA's kernels are given such an operand by value.
inline bool is_host_scalar(const c10::IValue& value) {
  if (!value.isTensor()) {
    return false;
  }
  const at::Tensor& tensor = value.toTensor();
  return is_number(tensor) || (tensor.unsafeGetTensorImpl() == host_operand && tensor.dim() == 0);
}

inline bool is_16_bit(c10::ScalarType dtype) { return dtype == at::kHalf || dtype == at::kBFloat16; }

// The 16-bit dtype that all of a call's floats have. Mixed ones may be an error, which widening would hide.
inline std::optional<c10::ScalarType> shared_16_bit_dtype(const HostCall& call) {
  std::optional<c10::ScalarType> shared;
  for (const c10::IValue& value : call.values()) {
    if (!value.isTensor() || !value.toTensor().defined()) {
      continue;
    }
    const at::Tensor& tensor = value.toTensor();
    if (tensor.is_complex() || (tensor.is_floating_point() && !is_number(tensor))) {
      if (!is_16_bit(tensor.scalar_type()) || shared.value_or(tensor.scalar_type()) != tensor.scalar_type()) {
        return std::nullopt;
      }
      shared = tensor.scalar_type();
    }
  }
  return shared;
}

inline void compute_in_float32(HostCall& call) {
  auto dtype = shared_16_bit_dtype(call);
  if (!dtype || !call.argument("dtype").isNone()) {
    return call.run_on_cpu();
  }
  std::vector<std::pair<at::Tensor, at::Tensor>> written;  // each with its wide copy
  for (size_t i = 0; i < call.values().size(); i++) {
    c10::IValue& value = call.values()[i];
    if (value.isTensor() && value.toTensor().defined() && value.toTensor().scalar_type() == dtype) {
      at::Tensor wide = value.toTensor().to(at::kFloat);
      if (call.writes(i)) {
        written.emplace_back(value.toTensor(), wide);
      }
      value = wide;
    }
  }
  call.run_on_cpu();

  for (auto& [narrow, wide] : written) {
    if (narrow.sizes() != wide.sizes()) {
      narrow.resize_(wide.sizes(), wide.suggest_memory_format());
    }
    narrow.copy_(wide);
    for (c10::IValue& result : call.values()) {
      if (result.isTensor() && result.toTensor().is_same(wide)) {
        result = narrow;
      }
    }
  }
  for (c10::IValue& result : call.values()) {
    if (result.isTensor() && result.toTensor().defined() && result.toTensor().scalar_type() == at::kFloat) {
      result = result.toTensor().to(*dtype);
    }
  }
}

// The CPU rounds a scalar, and its product with `alpha`, to 16 bits first. Otherwise the two agree.
inline void compute_scalars_in_float32(HostCall& call) {
  if (C10_UNLIKELY(shared_16_bit_dtype(call))) {
    bool has_scalar = std::ranges::any_of(call.values(), is_host_scalar);
    c10::IValue alpha = call.argument("alpha");
    if (has_scalar || (!alpha.isNone() && !alpha.toScalar().equal(1))) {
      return compute_in_float32(call);
    }
  }
  call.run_on_cpu();
}

inline void multiply_by_reciprocal(HostCall& call) {
  if (!is_host_scalar(call.values()[1])) {
    return call.run_on_cpu();
  }
  at::Tensor dividend = call.values()[0].toTensor();
  at::Tensor divisor = call.values()[1].toTensor();
  c10::IValue rounding = call.argument("rounding_mode");
  bool truncates = rounding.isString() && rounding.toStringRef() == "trunc" && dividend.is_floating_point() &&
                   !is_16_bit(dividend.scalar_type());
  // Then the result's dtype is the same with a number in the divisor's place.
  bool is_like_a_number = is_number(divisor) || (dividend.dim() > 0 && dividend.is_floating_point());
  if (!(rounding.isNone() || truncates) || !is_like_a_number || divisor.is_complex() || is_number(dividend)) {
    return call.run_on_cpu();
  }

  at::Tensor reciprocal = divisor.new_full({}, 1 / divisor.item().toDouble(), at::kDouble);
  reciprocal.unsafeGetTensorImpl()->set_wrapped_number(true);
  at::Tensor result;
  if (call.writes(0)) {
    result = dividend.mul_(reciprocal);
  } else if (c10::IValue out = call.argument("out"); out.isTensor()) {
    result = at::_ops::mul_out::call(dividend, reciprocal, out.toTensor());
  } else {
    result = dividend.mul(reciprocal);
  }
  call.finish(truncates ? result.trunc_() : result);
}

// As PTX's `cvt` does.
template <class Integer>
int64_t saturate(double value, bool nan_is_zero) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) {
    return nan_is_zero ? 0 : Limits::min();
  }
  if (value >= static_cast<double>(Limits::max())) {
    return Limits::max();
  }
  return static_cast<Integer>(std::max<double>(value, Limits::min()));
}

// A float goes to int8 and int16 through int32, and to uint8 through int64. The second step wraps around.
inline void cast_with_saturation(HostCall& call) {
  const at::Tensor& source = call.values()[1].toTensor();
  c10::ScalarType target = call.values()[0].toTensor().scalar_type();
  bool through_int32 = target == at::kInt || target == at::kShort || target == at::kChar;
  bool through_int64 = target == at::kLong || target == at::kByte;
  bool converts_on_device = source.is_cpu() && source.unsafeGetTensorImpl() != host_operand;
  if ((through_int32 || through_int64) && source.is_floating_point() && converts_on_device) {
    at::Tensor floats = source.to(at::kDouble).contiguous();
    at::Tensor integers = floats.new_empty(floats.sizes(), at::kLong);
    const double* from = floats.const_data_ptr<double>();
    bool from_double = source.scalar_type() == at::kDouble;
    std::transform(from, from + floats.numel(), integers.mutable_data_ptr<int64_t>(), [&](double value) {
      return through_int32 ? saturate<int32_t>(value, !from_double) : saturate<int64_t>(value, false);
    });
    call.values()[1] = integers;
  }
  call.run_on_cpu();
}

// A running sum or product, of which every step is rounded to the tensor's own dtype.
struct Scan {
  c10::ScalarType dtype;
  bool multiplies;

  float combine(float first, float second) const {
    float exact = multiplies ? first * second : first + second;
    if (dtype == at::kHalf) {
      return c10::Half(exact);
    }
    return dtype == at::kBFloat16 ? static_cast<float>(c10::BFloat16(exact)) : exact;
  }

  // Sklansky's tree within each block, and the blocks one after another. Blocks of 1 make it sequential.
  void run(float* row, int64_t length, int64_t block) const {
    for (int64_t start = 0; start < length; start += block) {
      float* part = row + start;
      int64_t count = std::min(block, length - start);
      if (start > 0) {
        part[0] = combine(part[0], part[-1]);
      }
      for (int64_t span = 1; span < count; span *= 2) {
        for (int64_t i = span; i < count; i++) {
          if (i & span) {
            part[i] = combine(part[i], part[(i & -span) - 1]);
          }
        }
      }
    }
  }

  // A single row goes to CUB, whose order depends on its version. One thread takes a short one.
  static int64_t block_size(int64_t rows, int64_t length, bool innermost) {
    constexpr int64_t ITEMS_OF_A_THREAD = 15;
    if (rows == 1) {
      return length <= ITEMS_OF_A_THREAD ? 1 : std::bit_ceil<uint64_t>(length);
    }
    auto log2 = [](uint64_t size) { return static_cast<int>(std::bit_width(size - 1)); };
    return innermost ? 2 << std::clamp((9 + log2(length) - log2(rows)) / 2, 4, 9) : 1;
  }
};

template <bool multiplies>
void scan_in_own_dtype(HostCall& call) {
  at::Tensor input = call.values()[0].toTensor();
  if (!input.is_cpu() || !input.is_floating_point() || input.numel() < 2) {
    return call.run_on_cpu();
  }
  int64_t dim = c10::maybe_wrap_dim(call.values()[1].toInt(), input.dim());
  at::Tensor rows = input.movedim(dim, -1).clone(at::MemoryFormat::Contiguous);  // the op may be in place
  call.run_on_cpu();

  const at::Tensor& result = call.values()[0].toTensor();
  Scan scan{result.scalar_type(), multiplies};
  if (scan.dtype == at::kFloat || is_16_bit(scan.dtype)) {
    rows = rows.to(scan.dtype).to(at::kFloat);
    int64_t length = rows.size(-1);
    int64_t block = Scan::block_size(rows.numel() / length, length, dim == input.dim() - 1);
    for (int64_t start = 0; start < rows.numel(); start += length) {
      scan.run(rows.mutable_data_ptr<float>() + start, length, block);
    }
    result.copy_(rows.movedim(-1, dim));
  }
}

constexpr int64_t BITONIC_SIZE = 32;

// Given a row's indices in sorted order, and which values equal the one before, puts equal values in the
// order in which a bitonic network leaves them.
inline void reorder_ties(int64_t* indices, const bool* is_tie, int64_t length) {
  struct Entry {
    int64_t rank = BITONIC_SIZE;  // padding sorts last
    int64_t index = 0;
  } entries[BITONIC_SIZE];
  for (int64_t i = 0, rank = 0; i < length; i++) {
    rank = i > 0 && is_tie[i] ? rank : i;
    entries[indices[i]] = {rank, indices[i]};
  }
  for (int size = 2; size <= BITONIC_SIZE; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      for (int low = 0; low < BITONIC_SIZE; low++) {
        if (!(low & stride)) {
          Entry& first = entries[low];
          Entry& second = entries[low + stride];
          bool in_order = first.rank < second.rank || second.rank == BITONIC_SIZE;
          if (in_order == static_cast<bool>(low & size)) {
            std::swap(first, second);
          }
        }
      }
    }
  }
  std::transform(entries, entries + length, indices, [](const Entry& entry) { return entry.index; });
}

inline void sort_short_rows_unstably(HostCall& call) {
  bool is_stable = call.argument("stable").toOptional<bool>().value_or(false);
  int64_t dim = call.argument("dim").toInt();
  call.run_on_cpu();
  const at::Tensor& values = call.values()[0].toTensor();
  if (is_stable || !values.is_cpu() || values.numel() < 2 || values.size(dim) > BITONIC_SIZE) {
    return;
  }
  at::Tensor sorted = values.movedim(dim, -1);
  at::Tensor before = sorted.roll(1, -1);
  at::Tensor is_tie = sorted.eq(before).logical_or(sorted.isnan().logical_and(before.isnan())).contiguous();
  at::Tensor indices = call.values()[1].toTensor().movedim(dim, -1);
  at::Tensor rows = indices.contiguous();
  for (int64_t start = 0; start < rows.numel(); start += rows.size(-1)) {
    reorder_ties(rows.mutable_data_ptr<int64_t>() + start, is_tie.const_data_ptr<bool>() + start,
                 rows.size(-1));
  }
  indices.copy_(rows);
}

template <void (*method)(HostCall&)>
void run_boxed(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  HostCall call(op, keys, stack);
  method(call);
}

template <void (*method)(HostCall&)>
c10::KernelFunction boxed() {
  return c10::KernelFunction::makeFromBoxedFunction<run_boxed<method>>();
}

inline c10::KernelFunction arithmetic_kernel(std::string_view method) {
  const std::pair<std::string_view, c10::KernelFunction> methods[] = {
      {"float32", boxed<compute_in_float32>()},
      {"float32_scalars", boxed<compute_scalars_in_float32>()},
      {"reciprocal", boxed<multiply_by_reciprocal>()},
      {"saturating_cast", boxed<cast_with_saturation>()},
      {"running_sum", boxed<scan_in_own_dtype<false>>()},
      {"running_product", boxed<scan_in_own_dtype<true>>()},
      {"bitonic_sort", boxed<sort_short_rows_unstably>()},
  };
  for (const auto& [name, kernel] : methods) {
    if (name == method) {
      return kernel;
    }
  }
  TORCH_CHECK_VALUE(false, "simcuda has no way to compute that is named ", method);
}

}  // namespace simcuda
