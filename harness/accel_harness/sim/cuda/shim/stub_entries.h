// Putting a kernel that draws for a device in front of the CPU's entry in one of torch's DispatchStubs.
#pragma once

#include <ATen/Version.h>
#include <ATen/native/DispatchStub.h>
#include <dlfcn.h>

#include <string>
#include <typeinfo>

#include "random_grid.h"

namespace simcuda {

// The kernel that torch would choose for this CPU. A stub's class has a static member for each instruction
// set, but declares them only under the flags of torch's own build, so they are found by their symbols.
inline void* find_cpu_kernel(const std::type_info& stub_class) {
  std::string scope = stub_class.name();
  scope.pop_back();  // the "E" that ends a mangled name
  const std::string best = at::get_cpu_capability();
  for (std::string member : {best, best == "AVX512" ? "AVX2" : best, std::string("DEFAULT")}) {
    const std::string symbol = "_Z" + scope + std::to_string(member.size()) + member + "E";
    auto* kernel = static_cast<void**>(dlsym(RTLD_DEFAULT, symbol.c_str()));
    if (kernel && *kernel) {
      return *kernel;
    }
  }
  C10_THROW_ERROR(Error, "simcuda found no CPU kernel for " + c10::demangle(stub_class.name()));
}

template <auto kernel>
struct StubEntry;

template <class... Arguments, void (*kernel)(Generator&, Arguments...)>
struct StubEntry<kernel> {
  static inline void (*cpu_kernel)(Arguments..., OptionalGenerator);

  static void run(Arguments... arguments, OptionalGenerator given) {
    if (Generator* generator = device_generator(given)) {
      kernel(*generator, arguments...);
    } else {
      cpu_kernel(arguments..., std::move(given));
    }
  }
};

template <auto kernel, class Function, class Tag>
void replace_entry(at::native::DispatchStub<Function, Tag>& stub) {
  using Stub = at::native::DispatchStub<Function, Tag>;
  StubEntry<kernel>::cpu_kernel = reinterpret_cast<Function>(find_cpu_kernel(typeid(Stub)));
  // That is a stub's only member, and a private one.
  auto& entries = reinterpret_cast<at::native::DispatchStubImpl&>(stub);
  entries.cpu_dispatch_ptr = reinterpret_cast<void*>(StubEntry<kernel>::run);
}

}  // namespace simcuda
