// Device kernels for the random ops that CUDA implements apart from the CPU.
// Sources: Dropout.cu, Randperm.cu, RreluWithNoise.cu and Distributions.cu in ATen/native/cuda.
#pragma once

#include <ATen/native/Distributions.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/poisson.h>
#include <ATen/ops/randperm_native.h>
#include <torch/headeronly/version.h>

#include <span>

#include "random_grid.h"

namespace simcuda {

inline at::Tensor copy_as_doubles(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), at::kDouble).copy_(tensor);
}

// Those of a dense tensor, in the order of its memory.
template <class T>
std::span<T> elements_of(const at::Tensor& tensor) {
  return {tensor.mutable_data_ptr<T>(), static_cast<size_t>(tensor.numel())};
}

namespace random_ops {

// One call of an op that has a `generator` argument.
class Call {
 public:
  Call(const c10::OperatorHandle& op, const c10::Stack& stack)
      : op_(op), arguments_(stack.end() - op.schema().arguments().size(), stack.end()) {}

  const c10::IValue& operator[](const char* name) const { return arguments_[index_of(name)]; }
  bool has(const char* name) const { return op_.schema().argumentIndexWithName(name).has_value(); }
  bool writes_self() const { return op_.schema().is_mutable("self"); }
  size_t size() const { return arguments_.size(); }

  // The result of the CPU's kernel, which checks the arguments and sizes the output.
  at::Tensor on_cpu(const c10::IValue& generator) const {
    c10::Stack stack = arguments_;
    stack[index_of("generator")] = generator;
    op_.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
    return stack[0].toTensor();
  }

 private:
  size_t index_of(const char* name) const { return op_.schema().argumentIndexWithName(name).value(); }

  const c10::OperatorHandle& op_;
  c10::Stack arguments_;
};

template <at::Tensor (*kernel)(Generator&, const Call&)>
void run(const c10::OperatorHandle& op, c10::Stack* stack) {
  const Call call(op, *stack);
  Generator* generator = device_generator(call["generator"].toOptional<at::Generator>());
  at::Tensor result = generator ? kernel(*generator, call) : call.on_cpu(call["generator"]);
  stack->resize(stack->size() - call.size());
  stack->emplace_back(std::move(result));
}

// How many neighbouring elements a thread of the dropout kernel loads at once.
inline int64_t vector_width(const at::Tensor& input) {
  int64_t width = input.is_non_overlapping_and_dense() ? 16 / input.element_size() : 1;
  while (input.storage_offset() % width != 0 || input.numel() % width != 0) {
    width /= 2;
  }
  return width;
}

// Thread t takes vectors t, t + threads and so on, and a word for each of their elements.
inline void draw_dropout_mask(Generator& generator, std::span<bool> mask, int64_t width, double keep) {
  constexpr bool IS_NEW_KERNEL = TORCH_VERSION_MINOR >= 16;
  const int64_t elements = mask.size(), threads = threads_for(elements), vectors = elements / width;
  // The old kernel discards two words in four at width 2, and reserves too few at width 8.
  const int64_t words_per_vector = width == 2 && !IS_NEW_KERNEL ? 4 : width;
  const int64_t unit = IS_NEW_KERNEL ? std::max<int64_t>(width, 4) : 4;
  const philox::Position start = generator.reserve(divide_up(elements, threads * unit) * unit);

  philox::Block block;
  float drawn[philox::BLOCK];
  for (int64_t thread = 0; thread < threads; thread += philox::BLOCK) {
    for (int64_t word = 0;; word++) {
      const int64_t first = word / words_per_vector * threads + thread, part = word % words_per_vector;
      if (first >= vectors) {
        break;
      }
      block.threads = std::min<int64_t>(philox::BLOCK, vectors - first);
      if (word % 4 == 0) {
        philox::generate(start.after(word), thread, block);
      }
      if (part < width) {
        philox::uniform_floats(block, word % 4, drawn);
        for (int i = 0; i < block.threads; i++) {
          mask[(first + i) * width + part] = drawn[i] < keep;
        }
      }
    }
  }
}

inline void dropout(const c10::OperatorHandle&, c10::Stack* stack) {
  const bool is_training = torch::jit::pop(*stack).toOptional<bool>().value_or(true);
  double keep = 1 - torch::jit::pop(*stack).toDouble();
  const at::Tensor input = torch::jit::pop(*stack).toTensor();
  const at::Tensor output = at::empty_like(input), mask = at::empty_like(input, at::kBool);
  if (!is_training || input.numel() == 0) {
    output.copy_(input);
    mask.fill_(true);
  } else if (keep == 0) {
    output.zero_();
    mask.zero_();
  } else {
    require_dtype(is_common_float(input.scalar_type()), "fused_dropout", input.scalar_type());
    if (input.scalar_type() != at::kDouble) {
      keep = static_cast<float>(keep);
    }
    // Vectors follow the order of memory, and single elements that of the indices.
    const int64_t width = vector_width(input);
    const at::Tensor in_order = width > 1 ? mask : mask.contiguous();
    draw_dropout_mask(*device_generator(std::nullopt), elements_of<bool>(in_order), width, keep);
    const at::Tensor scale =
        at::empty({}, at::kDouble).fill_(1 / keep);  // a Scalar would be rounded to 16 bits
    output.copy_(mask.copy_(in_order)).mul_(input).mul_(scale);
  }
  stack->emplace_back(output);
  stack->emplace_back(mask);
}

// Sorts by random keys, with enough bits to make a tie unlikely, and shuffles each run of equal keys.
inline at::Tensor randperm(Generator& generator, const Call& call) {
  const at::Tensor result = call.on_cpu(at::detail::createCPUGenerator());
  const int64_t n = result.numel();
  if (n == 0) {
    return result;
  }
  const int bits = std::ceil(std::log2(n - (6.0 * n * n + 1) / (12 * std::log(0.9))));
  const int64_t most = bits <= 32 ? INT32_MAX : INT64_MAX;
  const at::Tensor drawn = at::empty({n}, at::kLong);
  drawn.random_(-most - 1, most, call["generator"].toOptional<at::Generator>());
  if (bits != 32 && bits < 64) {  // otherwise the sign is among the bits that are sorted by
    drawn.bitwise_and_(static_cast<int64_t>((uint64_t{1} << bits) - 1));
  }
  const auto [sorted, indices] = drawn.sort(/*stable=*/std::optional(true), /*dim=*/0);

  const philox::Position start = generator.reserve(n);
  const std::span<int64_t> keys = elements_of<int64_t>(sorted), order = elements_of<int64_t>(indices);
  for (int64_t first = 0, end = 0; first < n; first = end) {
    while (end < n && keys[end] == keys[first]) {
      end++;
    }
    philox::Thread thread(start, first);
    for (int64_t i = end - first - 1; i > 0; i--) {
      std::swap(order[first + i], order[first + thread.word() % (i + 1)]);
    }
  }
  return result.copy_(indices);
}

// A real cuda generator takes even a CPU tensor to CUDA's randperm, which objects only when it draws.
inline void randperm_on_cpu(const c10::OperatorHandle&, c10::Stack* stack) {
  at::Tensor result = torch::jit::pop(*stack).toTensor();
  OptionalGenerator generator = torch::jit::pop(*stack).toOptional<at::Generator>();
  const int64_t n = torch::jit::pop(*stack).toInt();
  if (generator && generator->defined() && generator->device().is_cuda()) {
    TORCH_CHECK(n <= 0, "Expected a 'cpu' device type for generator but found 'cuda'");
    generator.reset();
  }
  stack->emplace_back(at::native::randperm_out_cpu(n, generator, result));
}

inline at::Tensor rrelu(Generator& generator, const Call& call) {
  if (!call["training"].toBool()) {
    return call.on_cpu(c10::IValue());
  }
  const at::Tensor self = call["self"].toTensor(), noise = call["noise"].toTensor();
  const c10::ScalarType dtype = self.scalar_type();
  require_dtype(is_common_float(dtype), "rrelu_with_noise_out_cuda", dtype);
  const at::Tensor drawn = at::empty(self.sizes(), dtype);
  auto iterator = at::TensorIterator::borrowing_nullary_op(drawn);
  fill_from_uniform(iterator, generator, [](auto value) { return value; });
  const double lower = call["lower"].toScalar().toDouble(), upper = call["upper"].toScalar().toDouble();
  noise.copy_(copy_as_doubles(drawn).mul_(upper - lower).add_(lower))
      .masked_fill_(self.le(0).logical_not_(), 1);
  if (call.has("out")) {
    return call["out"].toTensor().resize_(self.sizes()).copy_(self.mul(noise));
  }
  return call.writes_self() ? self.mul_(noise) : self.mul(noise).contiguous();
}

inline double least_normal_number(c10::ScalarType dtype) {
  if (dtype == at::kDouble) {
    return std::numeric_limits<double>::min();
  }
  return dtype == at::kHalf ? 0x1p-14 : 0x1p-126;
}

// Each element has a thread.
inline at::Tensor gamma(Generator& generator, const Call& call) {
  const at::Tensor alpha = call["self"].toTensor();
  const philox::Position start = generator.reserve(10);
  require_dtype(is_common_float(alpha.scalar_type()), "gamma_cuda", alpha.scalar_type());
  const double least = least_normal_number(alpha.scalar_type());
  const at::Tensor result = copy_as_doubles(alpha);
  uint32_t number = 0;
  for (double& value : elements_of<double>(result)) {
    philox::Thread thread(start, number++);
    auto uniform = [&] { return thread.uniform(); };
    auto normal = [&] { return thread.normal(); };
    BaseSampler<double, decltype(uniform)> uniforms(uniform);
    BaseSampler<double, decltype(normal)> normals(normal);
    value = std::max(sample_gamma(value, uniforms, normals), least);
  }
  return result.to(alpha.scalar_type());
}

inline at::Tensor dirichlet(Generator& generator, const Call& call) {
  const at::Tensor result = gamma(generator, call);
  const c10::ScalarType dtype = result.scalar_type();
  const double epsilon = std::ldexp(2, -significant_bits(dtype));
  return result.div_(result.sum(-1, /*keepdim=*/true)).clamp_(least_normal_number(dtype), 1 - epsilon);
}

// Each block of threads takes 8 times as many elements, in a stride loop of its own.
inline at::Tensor binomial(Generator& generator, const Call& call) {
  constexpr size_t BLOCK = 128, ELEMENTS_PER_BLOCK = 8 * BLOCK;
  const at::Tensor count = call["count"].toTensor(), prob = call["prob"].toTensor();
  const c10::ScalarType dtype = count.scalar_type();
  TORCH_CHECK(prob.scalar_type() == dtype, "Found dtype ", prob.scalar_type(), " but expected ", dtype);
  const philox::Position start = generator.reserve(42);
  require_dtype(is_common_float(dtype), "binomial_cuda", dtype);
  const at::Tensor result = copy_as_doubles(count.expand_as(count.mul(prob)));
  const at::Tensor probabilities = copy_as_doubles(prob.expand_as(result));
  const std::span<double> values = elements_of<double>(result), p = elements_of<double>(probabilities);
  for (size_t block = 0; block * ELEMENTS_PER_BLOCK < values.size(); block++) {
    const size_t first = block * ELEMENTS_PER_BLOCK,
                 end = std::min(first + ELEMENTS_PER_BLOCK, values.size());
    for (size_t number = 0; number < BLOCK; number++) {
      philox::Thread thread(start, block * BLOCK + number);
      auto uniform = [&] { return (thread.word() & 0xFFFFFF) * 0x1p-24; };
      BaseSampler<double, decltype(uniform)> uniforms(uniform);
      for (size_t i = first + number; i < end; i += BLOCK) {
        values[i] = sample_binomial(values[i], p[i], uniforms);
      }
    }
  }
  return result.to(dtype);
}

// Below a rate of 64, cuRAND uses Knuth's method, with a thread for each element. Its approximations for
// higher rates are not reproduced: there the CPU's sampler is used.
inline at::Tensor poisson(Generator& generator, const Call& call) {
  const philox::Position start = generator.reserve(20);
  const at::Tensor self = call["self"].toTensor();
  require_dtype(is_common_float(self.scalar_type()), "poisson_cuda", self.scalar_type());
  const at::Tensor given = copy_as_doubles(self), result = at::poisson(given, cpu_generator_at(start));
  const std::span<double> rates = elements_of<double>(given), counts = elements_of<double>(result);
  for (size_t i = 0; i < rates.size(); i++) {
    if (rates[i] < 64) {
      philox::Thread thread(start, i);
      float product = std::exp(static_cast<float>(rates[i]));
      counts[i] = 0;
      while ((product *= thread.uniform()) > 1) {
        counts[i]++;
      }
    }
  }
  return result.to(self.scalar_type());
}

inline void install() {
  register_device_kernel<dropout>("aten::native_dropout");
  register_device_kernel<run<randperm>>("aten::randperm.generator_out");
  register_for_good("aten::randperm.generator_out", c10::DispatchKey::CPU,
                    c10::KernelFunction::makeFromBoxedFunction<randperm_on_cpu>());
  register_device_kernel<run<rrelu>>("aten::rrelu_with_noise");
  register_device_kernel<run<rrelu>>("aten::rrelu_with_noise_");
  register_device_kernel<run<rrelu>>("aten::rrelu_with_noise.out");
  register_device_kernel<run<gamma>>("aten::_standard_gamma");
  register_device_kernel<run<dirichlet>>("aten::_sample_dirichlet");
  register_device_kernel<run<binomial>>("aten::binomial");
  register_device_kernel<run<poisson>>("aten::poisson");
}

}  // namespace random_ops
}  // namespace simcuda
