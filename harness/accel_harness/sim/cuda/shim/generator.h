// c10::GeneratorImpl: a cuda generator, whose state is Philox's seed and offset.
// Source: ATen/cuda/CUDAGeneratorImpl.cpp.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <cstring>

#include "devices.h"
#include "philox.h"

namespace simcuda {

class Generator final : public c10::GeneratorImpl {
 public:
  // Generators can share one, through `graphsafe_set_state`.
  struct State {
    uint64_t seed = c10::default_rng_seed_val;
    std::atomic<uint64_t> offset = 0;
    // During a capture, the saved state has this in place of the offset. See captured_draws.py.
    uint64_t bookmark = reinterpret_cast<uintptr_t>(this);
  };

  // With the CPU's dispatch key, a CPU op that is given this generator refuses it in torch's own words.
  Generator(DeviceIndex index, std::shared_ptr<State> state)
      : GeneratorImpl(Device(CUDA, index), c10::DispatchKeySet(c10::DispatchKey::CPU)),
        state_(std::move(state)) {}

  static at::Generator make(DeviceIndex index) {
    return at::make_generator<Generator>(index, std::make_shared<State>());
  }

  // Sets aside some words of every thread's stream for one kernel. A capture consumes none.
  philox::Position reserve(uint64_t words) {
    return {state_->seed, state_->offset.fetch_add(is_capturing() ? 0 : (words + 3) / 4 * 4)};
  }

  void set_current_seed(uint64_t seed) override {
    if (is_capturing()) {
      TORCH_CHECK(seed == state_->seed,
                  "CUDAGeneratorImpl::set_current_seed can be called during stream capture only if new seed "
                  "is the same as the original seed.");
      return;
    }
    state_->seed = seed;
    state_->offset = 0;
  }
  uint64_t current_seed() const override { return state_->seed; }
  uint64_t seed() override {
    refuse_in_capture("seed");
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return state_->seed;
  }

  void set_offset(uint64_t offset) override {
    refuse_in_capture("set_offset");
    move_to(offset);
  }
  uint64_t get_offset() const override {
    refuse_in_capture("get_offset");
    return state_->offset;
  }

  void set_state(const c10::TensorImpl& saved) override {
    at::detail::check_rng_state(saved);
    philox::Position position{};
    const size_t size = saved.numel();
    TORCH_CHECK(size == sizeof position || size == sizeof position.seed, "RNG state is wrong size");
    std::memcpy(&position, saved.data(), size);
    set_current_seed(position.seed);
    move_to(position.offset);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    philox::Position position{state_->seed, is_capturing() ? state_->bookmark : state_->offset.load()};
    at::TensorBase saved = at::detail::empty_cpu({sizeof position}, at::kByte);
    std::memcpy(saved.mutable_data_ptr(), &position, sizeof position);
    return saved.getIntrusivePtr();
  }

  // These two share a state between generators, where the two above copy it.
  void graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>& other) override {
    auto* source = dynamic_cast<Generator*>(other.get());
    TORCH_CHECK(source, "Expected a CUDA Generator");
    state_ = source->state_;
  }
  c10::intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override {
    return c10::make_intrusive<Generator>(device_.index(), state_);
  }

  // `reserve`, for kernels from outside torch. Not marked as an override, because it came with torch 2.14.
  void philox_state(uint64_t words, at::Tensor& seed, at::Tensor& offset, at::Tensor& offset_in_graph) {
    TORCH_CHECK_NOT_IMPLEMENTED(!is_capturing(), "simcuda cannot capture Generator.philox_state");
    philox::Position position = reserve(words);
    seed = tensor_of(position.seed);
    offset = tensor_of(position.offset);
    offset_in_graph = tensor_of(0);
  }

 private:
  GeneratorImpl* clone_impl() const override {
    auto copy = std::make_shared<State>();
    copy->seed = state_->seed;
    copy->offset = state_->offset.load();
    return new Generator(device_.index(), std::move(copy));
  }

  void move_to(uint64_t offset) {
    TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4");
    if (is_capturing()) {
      state_->bookmark = offset;
    } else {
      state_->offset = offset;
    }
  }

  static void refuse_in_capture(const char* method) {
    TORCH_CHECK(!is_capturing(), "Cannot call CUDAGeneratorImpl::", method,
                " during CUDA graph capture. If you need this call to be captured, please file an issue. "
                "Current cudaStreamCaptureStatus: cudaStreamCaptureStatusActive");
  }

  static at::Tensor tensor_of(uint64_t value) {
    at::TensorBase tensor = at::detail::empty_cpu({1}, at::kLong);
    *tensor.mutable_data_ptr<int64_t>() = value;
    return tensor;
  }

  std::shared_ptr<State> state_;
};

inline const at::Generator& default_generator(DeviceIndex index) {
  static auto* generators = new at::Generator[MAX_DEVICES];
  static std::once_flag made[MAX_DEVICES];
  std::call_once(made[index], [index] {
    auto state = std::make_shared<Generator::State>();
    state->seed = c10::detail::getNonDeterministicRandom(/*is_cuda=*/true);
    generators[index] = at::make_generator<Generator>(index, std::move(state));
  });
  return generators[index];
}

}  // namespace simcuda
