// Device kernels: native kernels that take the place of the CPU's while it computes for a device.
//
// They are for the ops whose results on CUDA are not the CPU's. One is given twins, after placement has been
// checked, on the native path and on Python's. It also serves the calls that a composite kernel makes, such
// as the `normal_` inside `randn`. `this_thread.computing_on` is its device.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>

#include "devices.h"

namespace simcuda {

// torch keeps this key for random generators from outside it. It comes just before the CPU's.
constexpr auto DEVICE_KERNEL_KEY = c10::DispatchKey::CustomRNGKeyId;

// The argument of the call in progress that the user has on the CPU, if there is one. The rest are twins.
inline thread_local constinit const c10::TensorImpl* host_operand = nullptr;

// Replacing a kernel warns, and a CUDA build of torch has one for most ops.
class Silence final : public c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

inline void register_for_good(const std::string& name, c10::DispatchKey key, c10::KernelFunction kernel) {
  size_t dot = name.find('.');
  c10::OperatorName op(name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1));
  Silence silence;
  c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  new c10::RegistrationHandleRAII(c10::Dispatcher::singleton().registerImpl(
      op, key, std::move(kernel), std::nullopt, nullptr, "simcuda"));
}

inline void let_other_ops_fall_through() {
  new c10::RegistrationHandleRAII(c10::Dispatcher::singleton().registerFallback(
      DEVICE_KERNEL_KEY, c10::KernelFunction::makeFallthrough(), "simcuda"));
}

// Replaces the arguments at the end of the stack with the op's results.
using DeviceKernel = void(const c10::OperatorHandle&, c10::Stack*);

// The ops that a device kernel calls are the CPU's own.
template <DeviceKernel* kernel>
void run_device_kernel(const c10::OperatorHandle& op, c10::Stack* stack) {
  c10::impl::ExcludeDispatchKeyGuard cpu_kernels(DEVICE_KERNEL_KEY);
  kernel(op, stack);
}

// `name` is a full one, such as "aten::div.Tensor".
template <DeviceKernel* kernel>
void register_device_kernel(const std::string& name) {
  register_for_good(name, DEVICE_KERNEL_KEY,
                    c10::KernelFunction::makeFromBoxedFunction<run_device_kernel<kernel>>());
}

// Runs an op on twins: its own device kernel, or else the CPU's kernel with the others in force.
inline void compute_for_device(const c10::OperatorHandle& op, bool has_own, c10::Stack* stack) {
  c10::impl::IncludeDispatchKeyGuard device_kernels(DEVICE_KERNEL_KEY);
  c10::DispatchKeySet keys(c10::DispatchKey::CPU);
  op.redispatchBoxed(has_own ? keys.add(DEVICE_KERNEL_KEY) : keys, stack);
}

}  // namespace simcuda
