// The entry points through which Python registers the native kernel, and tells it what it may compute.
#pragma once

#include <unordered_map>

#include "arithmetic.h"
#include "kernel.h"

namespace simcuda {

inline auto& kernels = *new std::unordered_map<std::string, Kernel*>;

#pragma GCC visibility push(default)
extern "C" {

void simcuda_register_native_kernel(const char* name) {
  guarded([&] {
    auto kernel = std::make_unique<Kernel>();
    kernels[name] = kernel.get();
    register_for_good(name, DispatchKey::CUDA, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)));
  });
}

void simcuda_register_view_kernel(const char* name) {
  guarded([&] {
    register_for_good(name, DispatchKey::CUDA, c10::KernelFunction::makeFromBoxedFunction<run_view_kernel>());
  });
}

// `method` is a value of the section `computed_as` in facts/arithmetic.toml.
void simcuda_register_arithmetic(const char* name, const char* method) {
  guarded([&] { register_for_good(name, DEVICE_KERNEL_KEY, arithmetic_kernel(method)); });
}

void simcuda_set_plan(const char* name, const char* roles, const int* returns, int return_count,
                      bool counts_writes, bool reads_values, bool writes_values, bool makes_host_wait,
                      Dtypes device_kernel, const Fallbacks* fallbacks) {
  guarded([&] {
    Plan plan{.roles = {},
              .returns = {returns, returns + return_count},
              .counts_writes = counts_writes,
              .reads_values = reads_values,
              .writes_values = writes_values,
              .makes_host_wait = makes_host_wait,
              .device_kernel = device_kernel,
              .fallbacks = *fallbacks};
    for (char role : std::string(roles)) {
      plan.roles.push_back(static_cast<ArgumentRole>(role));
    }
    kernels.at(name)->set_plan(std::move(plan));
  });
}

Dtypes simcuda_dtype_bit(TensorImpl* tensor) {
  return guarded([&] { return bit_of(tensor->dtype().toScalarType()); });
}

void simcuda_force_python_kernel(bool on) { force_python_kernel = on; }

void simcuda_force_python_on_side_streams(bool on) { force_python_on_side_streams = on; }

int64_t simcuda_python_fallbacks() { return python_fallbacks; }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace simcuda
