// c10::OperatorKernel: the native fast path.
//
// One Kernel is registered on the CUDA key for each op. At the op's first call Python registers its own
// kernel on a spare key and sends a Plan, with what the table says of the op. From then on, a call that the
// plan allows is computed here, on twins. Every other call falls back to Python, which has the rules and
// words the errors.
#pragma once

#include <ATen/Context.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device_kernels.h"
#include "generator.h"
#include "history.h"
#include "python.h"
#include "twins.h"

namespace simcuda {

using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::IValue;

// The key of Python's kernels. No build of torch that has CUDA, or only the CPU, has tensors with it.
constexpr auto PYTHON_KERNEL_KEY = DispatchKey::IPU;

inline std::atomic<bool> force_python_kernel{false};
inline std::atomic<bool> force_python_on_side_streams{false};
inline std::atomic<int64_t> python_fallbacks{0};

// What an argument is to the kernel. Keep in step with `ArgumentRole` in plans.py.
enum class ArgumentRole : char {
  OTHER = '.',
  READ = 'r',
  WRITTEN = 'w',
  SCALAR = 's',    // read; one such argument may be a 0-dim CPU tensor
  INDEX = 'i',     // read; it may be on the CPU
  ANYWHERE = 'a',  // read; it may be on any device
  DEVICE = 'd',
  DTYPE = 't',
  GENERATOR = 'g',
  MUST_BE_FALSE = 'f',
};

// A set of dtypes, with a bit for each. Every call has the top bit, even one with no tensor.
using Dtypes = uint64_t;
constexpr Dtypes ANY_CALL = Dtypes{1} << 63;
inline Dtypes bit_of(c10::ScalarType dtype) { return Dtypes{1} << static_cast<int>(dtype); }

// The calls that go to Python. Keep in step with `Fallbacks` in plans.py.
struct Fallbacks {
  Dtypes always;  // a call with one of these dtypes
  Dtypes if_deterministic;
  Dtypes if_tf32;  // if torch's flag allows it in products
  Dtypes if_permuted;
  Dtypes on_failure;
  int64_t most_elements;  // a call with a larger tensor
  int64_t most_dims;
};

struct Plan {
  std::vector<ArgumentRole> roles;
  std::vector<int> returns;  // for each result, the argument that it is, or -1
  bool counts_writes;        // autograd leaves it to a foreach kernel to count its own writes
  bool reads_values;         // and not only its arguments' shapes
  bool writes_values;        // and does not only allocate
  bool makes_host_wait;      // CUDA may read something back from the device
  Dtypes device_kernel;      // the calls for which the op has one
  Fallbacks fallbacks;
};

// Whether a tensor is dense, on cpu or cuda, and wrapped in nothing.
inline bool is_plain(const TensorImpl* tensor) {
  static const uint64_t plain_keys =
      DispatchKeySet({DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::AutogradCPU,
                      DispatchKey::AutogradCUDA, DispatchKey::AutocastCPU, DispatchKey::AutocastCUDA,
                      DispatchKey::ADInplaceOrView, DispatchKey::Conjugate, DispatchKey::Negative})
          .raw_repr();
  return !(tensor->key_set().raw_repr() & ~plain_keys) && tensor->has_storage();
}

inline bool products_may_use_tf32() {
  auto precision = at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL);
  return precision == at::Float32Precision::TF32;
}

// Visits the defined tensors in a value, which may be a list.
template <class Visit>
void for_each_tensor(const IValue& value, Visit&& visit) {
  auto visit_one = [&](const IValue& item) {
    if (item.isTensor() && item.toTensor().defined()) {
      visit(item.toTensor().unsafeGetTensorImpl());
    }
  };
  if (value.isList()) {
    for (const IValue& item : value.toListRef()) {
      visit_one(item);
    }
  } else {
    visit_one(value);
  }
}

// A list like the given one, with each of its tensors converted.
template <class Convert>
IValue convert_list(const IValue& list, Convert&& convert) {
  c10::impl::GenericList converted(list.toList().elementType());
  converted.reserve(list.toListRef().size());
  for (const IValue& item : list.toListRef()) {
    converted.push_back(item.isTensor() ? IValue(convert(item.toTensor())) : item);
  }
  return converted;
}

// Reads a call's arguments, to find its device and whether it is the common case.
class ArgumentScan {
 public:
  ArgumentScan(const Plan& plan, const IValue* arguments) {
    for (size_t i = 0; i < plan.roles.size(); i++) {
      if (plan.roles[i] != ArgumentRole::OTHER && !arguments[i].isNone()) {
        read(plan.roles[i], arguments[i]);
      }
    }
    is_common &= target_ || shared_;
  }

  // Where the results go.
  DeviceIndex device() const { return target_.value_or(shared_.value_or(HOST)); }

  // The device that a blocking copy to or from the host waits for, or HOST if the call makes no such copy.
  DeviceIndex copies_with() const {
    return is_common && (reads_host_ || device() == HOST) ? std::max(device(), seen_) : HOST;
  }

  bool is_common = true;
  Dtypes dtypes = ANY_CALL;
  int64_t most_elements = 0;
  int64_t most_dims = 0;
  bool has_permuted = false;
  const TensorImpl* host_operand = nullptr;

 private:
  void read(ArgumentRole role, const IValue& value) {
    switch (role) {
      case ArgumentRole::MUST_BE_FALSE:
        is_common &= !value.toBool();
        break;
      case ArgumentRole::DTYPE:
        dtypes |= bit_of(value.toScalarType());
        break;
      case ArgumentRole::GENERATOR:
        is_common &= value.toGenerator().device().is_cuda();
        break;
      case ArgumentRole::DEVICE:
        read_target(value.toDevice());
        break;
      default:
        for_each_tensor(value, [&](const TensorImpl* tensor) { read_tensor(role, tensor); });
    }
  }

  void read_target(Device device) {
    DeviceIndex index = device.has_index() ? device.index() : this_thread.current_device;
    if (device.is_cuda() && index < device_count) {
      target_ = index;
    } else {
      target_ = HOST;
      is_common &= device.is_cpu();
    }
  }

  void read_tensor(ArgumentRole role, const TensorImpl* tensor) {
    if (!is_plain(tensor)) {
      is_common = false;
      return;
    }
    bool on_host = tensor->is_cpu();
    if (on_host && tensor->is_wrapped_number()) {
      return;
    }
    dtypes |= bit_of(tensor->dtype().toScalarType());
    most_elements = std::max(most_elements, tensor->numel());
    most_dims = std::max(most_dims, tensor->dim());
    has_permuted |= !tensor->is_contiguous() || tensor->is_strides_like_channels_last() ||
                    tensor->is_strides_like_channels_last_3d();
    DeviceIndex index = on_host ? HOST : tensor->device().index();
    if (on_host) {
      host_operand = tensor;
    } else {
      Block* block = block_of(tensor);
      is_common &= index >= 0 && block && (block->host.nbytes() > 0 || tensor->numel() == 0);
    }
    seen_ = std::max(seen_, index);
    reads_host_ |= on_host && role != ArgumentRole::SCALAR;
    if (role == ArgumentRole::ANYWHERE || (on_host && role == ArgumentRole::INDEX)) {
      return;
    }
    if (on_host && role == ArgumentRole::SCALAR && tensor->dim() == 0 && !has_host_scalar_) {
      has_host_scalar_ = true;
      return;
    }
    is_common &= shared_.value_or(index) == index;
    if (shared_.value_or(HOST) == HOST) {
      shared_ = index;
    }
  }

  std::optional<DeviceIndex> shared_;  // of the tensors that must be together
  std::optional<DeviceIndex> target_;  // of a `device=` argument
  DeviceIndex seen_ = HOST;            // of any tensor on cuda
  bool has_host_scalar_ = false;
  bool reads_host_ = false;
};

// One call's twins: lowers the arguments to the CPU, and lifts the results back.
class Twins {
 public:
  at::Tensor lower(const at::Tensor& tensor, bool written) {
    if (!tensor.defined() || !tensor.is_cuda()) {
      return tensor;
    }
    TensorImpl* impl = tensor.unsafeGetTensorImpl();
    for (Pair& pair : first_pairs()) {
      if (pair.tensor == impl) {
        pair.written |= written;
        return pair.twin;
      }
    }
    pairs_.push_back({impl, twin_of(impl), written});
    return pairs_.back().twin;
  }

  at::Tensor lift(at::Tensor result, DeviceIndex index) {
    if (!result.defined() || !result.is_cpu()) {
      return result;
    }
    TensorImpl* impl = result.unsafeGetTensorImpl();
    Storage storage = storage_for(impl->storage(), index);
    if (result.use_count() > 1 || impl->autograd_meta()) {
      return laid_out_like(impl, std::move(storage), DispatchKey::CUDA);
    }
    // Nothing else holds the result, so it can change sides.
    impl->set_storage_keep_dtype(std::move(storage));
    impl->_change_backend_component_keys(Device(CUDA, index));
    return result;
  }

  void follow_writes() {
    for (Pair& pair : pairs_) {
      if (pair.written) {
        follow(pair.tensor, pair.twin.unsafeGetTensorImpl());
      }
    }
  }

 private:
  struct Pair {
    TensorImpl* tensor;
    at::Tensor twin;
    bool written;
  };

  // Identity and aliasing are looked for only this far, so that a call with long lists stays linear.
  std::span<Pair> first_pairs() { return {pairs_.data(), std::min<size_t>(pairs_.size(), 16)}; }

  // A result may share memory with an argument or with another result, and must then share its storage.
  Storage storage_for(const Storage& host, DeviceIndex index) {
    if (host.use_count() == 1) {
      return storage_over(host, index);
    }
    for (Pair& pair : first_pairs()) {
      if (pair.twin.storage().is_alias_of(host) && pair.tensor->device().index() == index) {
        return pair.tensor->storage();
      }
    }
    for (const Storage& storage : shared_results_) {
      if (block_of(storage.unsafeGetStorageImpl())->host.is_alias_of(host)) {
        return storage;
      }
    }
    return shared_results_.emplace_back(storage_over(host, index));
  }

  c10::SmallVector<Pair, 8> pairs_;
  c10::SmallVector<Storage, 4> shared_results_;
};

// While it lives, the CPU's allocator and the device kernels know which call they serve.
class ComputingOn {
 public:
  ComputingOn(DeviceIndex index, const TensorImpl* operand)
      : previous_index_(std::exchange(this_thread.computing_on, index)),
        previous_operand_(std::exchange(host_operand, operand)) {}
  ComputingOn(const ComputingOn&) = delete;
  ~ComputingOn() {
    this_thread.computing_on = previous_index_;
    host_operand = previous_operand_;
  }

 private:
  DeviceIndex previous_index_;
  const TensorImpl* previous_operand_;
};

class Kernel final : public c10::OperatorKernel {
 public:
  // A plan that is replaced is never freed, because another thread may still be following it.
  void set_plan(Plan plan) { plan_ = new Plan(std::move(plan)); }

  void operator()(const c10::OperatorHandle& op, DispatchKeySet, c10::Stack* stack) {
    if (C10_UNLIKELY(!plan_.load(std::memory_order_acquire))) {
      ask_to_prepare(op);
      TORCH_CHECK(plan_.load(), "simcuda has no plan for ", op.operator_name());
    }
    const Plan& plan = *plan_.load(std::memory_order_acquire);
    const IValue* arguments = stack->data() + stack->size() - plan.roles.size();
    MemoryScope memory(op);
    ArgumentScan scan(plan, arguments);
    Trace trace(op);
    trace_arguments(plan, arguments, trace);
    const DeviceIndex awaited = plan.makes_host_wait ? scan.device() : scan.copies_with();
    Trace::host_is_about_to_wait(awaited);
    ComputingOn computing(scan.device(), scan.host_operand);
    if (!is_allowed(plan.fallbacks, scan) || !try_to_compute(op, plan, scan, stack)) {
      python_fallbacks.fetch_add(1, std::memory_order_relaxed);
      memory.with_temporaries([&] { op.redispatchBoxed(DispatchKeySet(PYTHON_KERNEL_KEY), stack); });
    }
    memory.take_workspace(scan.device());
    trace_results(plan, *stack, trace);
    Trace::host_waits_for(awaited);
  }

 private:
  static void trace_arguments(const Plan& plan, const IValue* arguments, Trace& trace) {
    for (size_t i = 0; i < plan.roles.size(); i++) {
      bool written = plan.roles[i] == ArgumentRole::WRITTEN;
      if (plan.roles[i] != ArgumentRole::OTHER && (written ? plan.writes_values : plan.reads_values)) {
        for_each_tensor(arguments[i], [&](const TensorImpl* tensor) { trace.use(tensor, written); });
      }
    }
  }

  static void trace_results(const Plan& plan, const c10::Stack& stack, Trace& trace) {
    const IValue* results = stack.data() + stack.size() - plan.returns.size();
    for (size_t i = 0; i < plan.returns.size(); i++) {
      if (plan.returns[i] < 0 && plan.writes_values) {
        for_each_tensor(results[i], [&](const TensorImpl* tensor) { trace.use(tensor, true); });
      }
    }
  }

  static bool is_allowed(const Fallbacks& fallbacks, const ArgumentScan& scan) {
    if (!scan.is_common || (scan.dtypes & fallbacks.always)) {
      return false;
    }
    if (scan.most_elements > fallbacks.most_elements || scan.most_dims > fallbacks.most_dims) {
      return false;
    }
    if ((scan.dtypes & fallbacks.if_permuted) && scan.has_permuted) {
      return false;
    }
    if ((scan.dtypes & fallbacks.if_deterministic) && at::globalContext().deterministicAlgorithms()) {
      return false;
    }
    if ((scan.dtypes & fallbacks.if_tf32) && products_may_use_tf32()) {
      return false;
    }
    if (force_python_kernel.load(std::memory_order_relaxed)) {
      return false;
    }
    if (this_thread.side_streams && force_python_on_side_streams.load(std::memory_order_relaxed)) {
      return false;
    }
    return !c10::impl::tls_is_dispatch_key_included(DispatchKey::Tracer);
  }

  // Replaces the arguments on the stack with the results, or leaves them and returns false.
  static bool try_to_compute(const c10::OperatorHandle& op, const Plan& plan, const ArgumentScan& scan,
                             c10::Stack* stack) {
    const size_t count = plan.roles.size();
    const IValue* arguments = stack->data() + stack->size() - count;
    const DeviceIndex index = scan.device();
    Twins twins;
    c10::Stack values;
    values.reserve(std::max(count, plan.returns.size()));
    for (size_t i = 0; i < count; i++) {
      values.push_back(lower(plan.roles[i], arguments[i], twins));
    }

    try {
      // The parts of a composite kernel are no business of autograd, or of the CPU's autocast.
      c10::impl::ExcludeDispatchKeyGuard unseen(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                DispatchKeySet(DispatchKey::AutocastCPU));
      if (index == HOST) {
        op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &values);
      } else {
        compute_for_device(op, scan.dtypes & plan.device_kernel, &values);
      }
    } catch (const c10::OutOfMemoryError&) {
      twins.follow_writes();
      throw;  // Python would only ask again, and that would count as a second time
    } catch (...) {
      twins.follow_writes();  // a kernel may resize its output and then fail
      if (scan.dtypes & plan.fallbacks.on_failure) {
        return false;
      }
      throw;
    }
    twins.follow_writes();
    if (plan.counts_writes) {
      count_writes(arguments[0]);
    }

    // A dense argument can give a sparse or nested result. Such ops write nothing, so Python starts over.
    if (!are_plain(values)) {
      return false;
    }
    for (size_t i = 0; i < plan.returns.size(); i++) {
      if (plan.returns[i] >= 0) {
        values[i] = arguments[plan.returns[i]];
      } else if (index != HOST) {
        values[i] = lift(std::move(values[i]), index, twins);
      }
    }
    stack->erase(stack->end() - count, stack->end());
    for (IValue& result : values) {
      stack->push_back(std::move(result));
    }
    return true;
  }

  static IValue lower(ArgumentRole role, const IValue& value, Twins& twins) {
    switch (role) {
      case ArgumentRole::OTHER:
      case ArgumentRole::DTYPE:
      case ArgumentRole::GENERATOR:
      case ArgumentRole::MUST_BE_FALSE:
        return value;
      case ArgumentRole::DEVICE:
        return value.isNone() ? value : IValue(Device(at::kCPU));
      default:
        break;
    }
    auto lower_one = [&](const at::Tensor& tensor) {
      return twins.lower(tensor, role == ArgumentRole::WRITTEN);
    };
    if (value.isTensor()) {
      return lower_one(value.toTensor());
    }
    return value.isList() ? convert_list(value, lower_one) : value;
  }

  static IValue lift(IValue result, DeviceIndex index, Twins& twins) {
    if (result.isTensor()) {
      return twins.lift(std::move(result).toTensor(), index);
    }
    auto lift_one = [&](const at::Tensor& tensor) { return twins.lift(tensor, index); };
    return result.isTensorList() ? convert_list(result, lift_one) : result;
  }

  static void count_writes(const IValue& tensors) {
    for_each_tensor(tensors, [](TensorImpl* tensor) {
      if (!tensor->is_inference()) {
        tensor->bump_version();
      }
    });
  }

  static bool are_plain(const c10::Stack& results) {
    bool plain = true;
    for (const IValue& result : results) {
      for_each_tensor(result, [&](const TensorImpl* tensor) { plain &= is_plain(tensor); });
    }
    return plain;
  }

  std::atomic<const Plan*> plan_{nullptr};
};

// For views and the like, which touch no data: the CPU's kernel is given the cuda tensor itself.
inline void run_view_kernel(const c10::OperatorHandle& op, c10::Stack* stack) {
  op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack);
}

}  // namespace simcuda
