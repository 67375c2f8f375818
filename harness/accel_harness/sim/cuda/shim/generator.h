// c10::GeneratorImpl: a cuda generator, which draws through a CPU one that it holds.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/ivalue.h>

#include "devices.h"

namespace simcuda {

// Mixed into every seed. With 0, a seed gives the same numbers as on the CPU.
inline std::atomic<uint64_t> seed_salt{0};

class Generator final : public c10::GeneratorImpl {
 public:
  // With the CPU's dispatch key, a CPU op that is given this generator refuses it in torch's own words.
  Generator(DeviceIndex index, at::Generator host)
      : GeneratorImpl(Device(CUDA, index), c10::DispatchKeySet(c10::DispatchKey::CPU)),
        host_(std::move(host)) {}

  static at::Generator make(DeviceIndex index) {
    uint64_t seed = c10::default_rng_seed_val ^ seed_salt;
    return at::make_generator<Generator>(index, at::detail::createCPUGenerator(seed));
  }

  // What a CPU kernel is given in this one's place.
  const at::Generator& host() const { return host_; }

  void set_current_seed(uint64_t seed) override {
    host_.set_current_seed(seed ^ seed_salt);
    offset_ = 0;
  }
  uint64_t current_seed() const override { return host_.current_seed() ^ seed_salt; }
  uint64_t seed() override { return host_.seed() ^ seed_salt; }
  void set_offset(uint64_t offset) override { offset_ = offset; }
  uint64_t get_offset() const override { return offset_; }
  void set_state(const c10::TensorImpl& state) override { host_.unsafeGetGeneratorImpl()->set_state(state); }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host_.unsafeGetGeneratorImpl()->get_state();
  }

  // These two share a state between generators, where the two above copy it.
  void graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>& other) override {
    auto* source = dynamic_cast<Generator*>(other.get());
    TORCH_CHECK(source, "Expected a CUDA Generator");
    host_ = source->host_;
  }
  c10::intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override {
    return c10::make_intrusive<Generator>(device_.index(), host_);
  }

 private:
  GeneratorImpl* clone_impl() const override { return new Generator(device_.index(), host_.clone()); }

  at::Generator host_;
  uint64_t offset_ = 0;  // Philox's position. It is kept for pickling, and moves nothing.
};

inline const at::Generator& default_generator(DeviceIndex index) {
  static auto* generators = new at::Generator[MAX_DEVICES];
  static std::once_flag made[MAX_DEVICES];
  std::call_once(made[index], [index] {
    generators[index] = Generator::make(index);
    generators[index].seed();
  });
  return generators[index];
}

// What a kernel on twins is given for its `generator` argument.
inline c10::IValue host_generator(const c10::IValue& given, DeviceIndex index) {
  if (index == HOST) {
    return given;
  }
  at::Generator generator = given.isNone() ? default_generator(index) : given.toGenerator();
  auto* simulated = dynamic_cast<Generator*>(generator.unsafeGetGeneratorImpl());
  return simulated ? c10::IValue(simulated->host()) : given;
}

}  // namespace simcuda
