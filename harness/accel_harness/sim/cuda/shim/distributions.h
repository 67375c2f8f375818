// CUDA's kernels for the distributions that torch reaches through a DispatchStub.
//
// The CPU and CUDA share the code of these ops, which checks the arguments and then calls the device's entry
// in a stub. The CPU's entry is replaced by one that draws as CUDA does whenever it is given twins.
// Sources: DistributionTemplates.h and MultinomialKernel.cu in ATen/native/cuda, and TransformationHelper.h.
#pragma once

#include <ATen/native/UnaryOps.h>
#include <torch/headeronly/version.h>

#include <numeric>

#include "python.h"
#include "random_grid.h"
#include "random_ops.h"
#include "stub_entries.h"

namespace simcuda::distributions {

using Output = at::TensorIteratorBase;

// The nearest value that a tensor of this floating-point dtype can hold.
inline double rounded_to(c10::ScalarType dtype, double value) {
  switch (dtype) {
    case at::kHalf:
      return c10::Half(value);
    case at::kBFloat16:
      return c10::BFloat16(value);
    case at::kFloat:
      return static_cast<float>(value);
    default:
      return value;
  }
}

inline void uniform(Generator& generator, Output& output, double from, double to) {
  const c10::ScalarType dtype = output.dtype();
  require_dtype(is_common_float(dtype), "uniform_kernel_cuda", dtype);
  from = rounded_to(dtype, from);
  to = rounded_to(dtype, to);
  const double range = rounded_to(dtype, to - from);
  fill_from_uniform(output, generator, [=]<class T>(T drawn) -> T {
    double value = rounded_to(dtype, std::fma(drawn, T(range), T(from)));  // nvcc fuses the two
    return value == to ? from : value;
  });
}

inline void normal(Generator& generator, const at::TensorBase& self, double mean, double deviation) {
  auto output = at::TensorIterator::borrowing_nullary_op(self);
  require_dtype(is_common_float(output.dtype()), "normal_kernel_cuda", output.dtype());
  fill_from_normal(output, generator, [=]<class T>(T drawn) { return drawn * T(deviation) + T(mean); });
}

inline void log_normal(Generator& generator, Output& output, double mean, double deviation) {
  require_dtype(is_common_float(output.dtype()), "log_normal_cuda", output.dtype());
  fill_from_normal(output, generator,
                   [=]<class T>(T drawn) { return std::exp(drawn * T(deviation) + T(mean)); });
}

inline void exponential(Generator& generator, Output& output, double rate) {
  const c10::ScalarType dtype = output.dtype();
  TORCH_CHECK(c10::isFloatingType(dtype),
              "Exponential distribution is a continuous probability distribution. dtype must be a floating "
              "point but you specified ",
              dtype);
  require_dtype(is_common_float(dtype), "exponential_cuda", dtype);
  if (TORCH_VERSION_MINOR >= 16 && dtype != at::kDouble) {  // which takes -log(1 - u) in place of -log(u)
    const double least = dtype == at::kHalf ? 0x1p-24 : 0;
    fill(output, generator, philox::words,
         [=](uint32_t word) -> float { return std::max(-std::log((~word + 0.5) * 0x1p-32), least) / rate; });
    return;
  }
  fill_from_uniform(output, generator, [=]<class T>(T drawn) {
    constexpr T least = std::numeric_limits<T>::epsilon() / 2;
    return 1 / T(rate) * std::max(-std::log(drawn), least);
  });
}

inline void cauchy(Generator& generator, Output& output, double median, double sigma) {
  require_dtype(is_common_float(output.dtype()), "cauchy_cuda", output.dtype());
  fill_from_uniform(output, generator, [=]<class T>(T drawn) {
    constexpr T margin = std::is_same_v<T, float> ? std::numeric_limits<T>::epsilon() : 0;
    T angle = std::numbers::pi_v<T> * (std::clamp(drawn, margin, 1 - margin) - T(0.5));
    return T(median) + T(sigma) * std::tan(angle);
  });
}

inline void geometric(Generator& generator, Output& output, double p) {
  require_dtype(is_common_number(output.dtype()), "geometric_cuda", output.dtype());
  fill_from_uniform(output, generator,
                    [=]<class T>(T drawn) { return std::ceil(std::log(drawn) / std::log1p(-T(p))); });
}

inline void bernoulli(Generator& generator, const at::TensorBase& self, double p) {
  auto output = at::TensorIterator::borrowing_nullary_op(self);
  const c10::ScalarType dtype = output.dtype();
  require_dtype(is_common_number(dtype) || dtype == at::kBool, "bernoulli_scalar_cuda_", dtype);
  fill_from_uniform(output, generator, [=]<class T>(T drawn) { return T(drawn < T(p)); });
}

// The order in which CUDA_tensor_apply2 takes the dimensions: by falling stride, where both tensors agree.
inline at::DimVector traversal_order(const at::Tensor& first, const at::Tensor& second) {
  at::DimVector order(first.dim());
  std::iota(order.begin(), order.end(), 0);
  for (auto outer = order.begin(); outer != order.end(); ++outer) {
    for (auto inner = outer + 1; inner != order.end(); ++inner) {
      auto [least, most] = std::minmax(
          {first.stride(*inner) - first.stride(*outer), second.stride(*inner) - second.stride(*outer)});
      if (first.size(*outer) > 1 && first.size(*inner) > 1 && least >= 0 && most > 0) {
        std::iter_swap(outer, inner);
      }
    }
  }
  return order;
}

// Each thread takes four neighbouring elements.
inline void bernoulli_each(Generator& generator, const at::TensorBase& self, const at::TensorBase& given) {
  const philox::Position start = generator.reserve(10);
  const c10::ScalarType dtype = self.scalar_type();
  TORCH_CHECK(c10::isFloatingType(given.scalar_type()),
              "expected probabilities tensor to have floating type, got ", given.scalar_type());
  require_dtype(is_common_number(dtype) || dtype == at::kBool, "bernoulli_tensor_cuda_self_", dtype);
  const at::Tensor output(self);
  const at::Tensor p = at::Tensor(given).to(dtype == at::kDouble ? dtype : at::kFloat).expand(self.sizes());
  const at::DimVector order = traversal_order(output, p);
  const at::Tensor outcomes = copy_as_doubles(p.permute(order));
  const std::span<double> values = elements_of<double>(outcomes);
  std::array<uint32_t, 4> words{};
  for (size_t i = 0; i < values.size(); i++) {
    if (i % 4 == 0) {
      words = philox::four_words(start, i / 4);
    }
    // These are the words of the CPU's kernel, by which the table knows a device-side assert.
    TORCH_CHECK(values[i] >= 0 && values[i] <= 1, "Expected p_in >= 0 && p_in <= 1, but got ", values[i]);
    values[i] = philox::uniform(words[i % 4]) <= values[i];
  }
  output.permute(order).copy_(outcomes);
}

// A range of 0 stands for all 2^64 values.
inline void integers(Generator& generator, Output& output, bool takes_64_bits, uint64_t range, int64_t base) {
  auto transform = [=](uint64_t drawn) -> int64_t { return (range ? drawn % range : drawn) + base; };
  if (takes_64_bits) {
    fill(output, generator, philox::long_words, transform);
  } else {
    fill(output, generator, philox::words, transform);
  }
}

inline void integers_in_range(Generator& generator, Output& output, uint64_t range, int64_t base) {
  const c10::ScalarType dtype = output.dtype();
  require_dtype(is_common_float(dtype) || c10::isIntegralType(dtype, /*includeBool=*/true),
                "random_from_to_kernel_cuda", dtype);
  integers(generator, output, range >= 1 << 28, range, base);
}

inline void integers_of_64_bits(Generator& generator, Output& output) {
  const c10::ScalarType dtype = output.dtype();
  TORCH_CHECK(dtype == at::kLong || (is_common_float(dtype) && dtype != at::kHalf),
              "random_full_64_bits_range_kernel_cuda handles only int64, double, float and bfloat16");
  integers(generator, output, true, 0, 0);
}

// How many whole numbers, from 0 up, the dtype holds without a gap.
inline uint64_t whole_numbers_in(c10::ScalarType dtype) {
  if (is_common_float(dtype)) {
    return (uint64_t{1} << significant_bits(dtype)) + 1;
  }
  if (dtype == at::kBool) {
    return 2;
  }
  return uint64_t{1} << (8 * c10::elementSize(dtype) - c10::isSignedType(dtype));
}

inline void integers_of_dtype(Generator& generator, Output& output) {
  const c10::ScalarType dtype = output.dtype();
  require_dtype(is_common_number(dtype) || dtype == at::kBool, "random_kernel_cuda", dtype);
  integers(generator, output, c10::elementSize(dtype) == 8, whole_numbers_in(dtype), 0);
}

// With replacement. Each sample has a thread, which looks up a uniform value in its row's cumulative sums.
inline void multinomial(Generator& generator, at::Tensor& result, const at::Tensor& self, int64_t samples) {
  constexpr int64_t BLOCK = 128, MOST_ROWS_IN_GRID = 65535;
  const c10::ScalarType dtype = self.scalar_type();
  require_dtype(is_common_float(dtype), "multinomial_kernel_cuda", dtype);
  const at::Tensor weights = copy_as_doubles(self);
  const at::Tensor chosen = at::empty(result.sizes(), at::kLong);
  const int64_t categories = self.size(-1), rows = result.numel() / samples;
  const philox::Position start = generator.reserve(4 * divide_up(rows, MOST_ROWS_IN_GRID));
  int64_t* next = chosen.mutable_data_ptr<int64_t>();
  std::vector<double> sums(categories);
  for (int64_t row = 0; row < rows; row++) {
    const std::span<double> weight = elements_of<double>(weights).subspan(row * categories, categories);
    std::partial_sum(weight.begin(), weight.end(), sums.begin());
    const double total = sums.empty() ? 0 : sums.back();
    TORCH_CHECK(std::isfinite(total) && std::ranges::none_of(weight, [](double each) { return each < 0; }),
                "probability tensor contains either `inf`, `nan` or element < 0");
    TORCH_CHECK(total > 0, "invalid multinomial distribution (sum of probabilities <= 0)");
    for (double& sum : sums) {
      sum = rounded_to(dtype, sum / total);
    }
    const philox::Position position = start.after(row / MOST_ROWS_IN_GRID * 4);
    const int64_t first_thread = row % MOST_ROWS_IN_GRID * divide_up(samples, BLOCK) * BLOCK;
    for (int64_t sample = 0; sample < samples; sample++) {
      double drawn = rounded_to(dtype, philox::Thread(position, first_thread + sample).uniform());
      *next++ = std::lower_bound(sums.begin(), sums.end(), drawn) - sums.begin();
    }
  }
  result.copy_(chosen);
}

inline void install() {
  replace_entry<uniform>(at::native::uniform_stub);
  replace_entry<normal>(at::native::normal_stub);
  replace_entry<log_normal>(at::native::log_normal_stub);
  replace_entry<exponential>(at::native::exponential_stub);
  replace_entry<cauchy>(at::native::cauchy_stub);
  replace_entry<geometric>(at::native::geometric_stub);
  replace_entry<bernoulli>(at::native::bernoulli_scalar_stub);
  replace_entry<bernoulli_each>(at::native::bernoulli_tensor_stub);
  replace_entry<integers_of_dtype>(at::native::random_stub);
  replace_entry<integers_in_range>(at::native::random_from_to_stub);
  replace_entry<integers_of_64_bits>(at::native::random_full_64_bits_range_stub);
  replace_entry<multinomial>(at::native::multinomial_with_replacement_stub);
}

#pragma GCC visibility push(default)
extern "C" {

void simcuda_install_random_numbers() {
  guarded([] {
    install();
    random_ops::install();
  });
}

void simcuda_set_resident_threads(int threads) { resident_threads = threads; }

// Says whose default generator this thread's kernels draw from, and returns the device that it was before.
int simcuda_exchange_computing_device(int index) { return std::exchange(this_thread.computing_on, index); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace simcuda::distributions
