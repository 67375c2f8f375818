// Which of a CUDA kernel's threads draws each element of a tensor, and from which generator.
//
// The grid has a thread for each element, up to as many as the card can hold at once. So beyond that size a
// seed gives other numbers on another card. Source: ATen/native/cuda/DistributionTemplates.h.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorIterator.h>

#include "device_kernels.h"
#include "generator.h"

namespace simcuda {

using OptionalGenerator = std::optional<at::Generator>;

inline std::atomic<int64_t> resident_threads{philox::BLOCK};  // of the whole card

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

inline int64_t threads_for(int64_t elements) {
  return std::min(divide_up(elements, philox::BLOCK) * philox::BLOCK, resident_threads.load());
}

// The cuda generator that a kernel draws from, or null if the CPU's kernel is to do as it always does.
inline Generator* device_generator(const OptionalGenerator& given) {
  if (!c10::impl::tls_is_dispatch_key_included(DEVICE_KERNEL_KEY)) {
    return nullptr;
  }
  bool is_given = given && given->defined();
  const at::Generator& chosen = is_given ? *given : default_generator(resolve(this_thread.computing_on));
  return dynamic_cast<Generator*>(chosen.unsafeGetGeneratorImpl());
}

// A CPU generator whose numbers depend on nothing but a position. Its seed has only 32 bits that count.
inline at::Generator cpu_generator_at(philox::Position position) {
  return at::detail::createCPUGenerator(philox::four_words(position, UINT32_MAX)[0]);
}

// Refuses as CUDA's kernel of this name does.
inline void require_dtype(bool is_supported, const char* kernel, c10::ScalarType dtype) {
  TORCH_CHECK_NOT_IMPLEMENTED(is_supported, '"', kernel, "\" not implemented for '", dtype, "'");
}

inline bool is_common_float(c10::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kDouble || dtype == at::kHalf || dtype == at::kBFloat16;
}

// Of a floating-point dtype.
inline int significant_bits(c10::ScalarType dtype) {
  switch (dtype) {
    case at::kBFloat16:
      return 8;
    case at::kHalf:
      return 11;
    case at::kFloat:
      return 24;
    default:
      return 53;
  }
}

inline bool is_common_number(c10::ScalarType dtype) {
  bool is_wide_unsigned = dtype == at::kUInt16 || dtype == at::kUInt32 || dtype == at::kUInt64;
  return is_common_float(dtype) || (c10::isIntegralType(dtype, /*includeBool=*/false) && !is_wide_unsigned);
}

// Visits a block, one rank of its values, and the elements that those go to: the first, and how many.
using BlockVisitor = c10::function_ref<void(const philox::Block&, int rank, int64_t first, int count)>;

// The grid-stride loop: a thread's successive values go to elements that are a whole grid apart.
inline void run_grid(philox::Position position, int64_t elements, int ranks, BlockVisitor visit) {
  const int64_t threads = threads_for(elements);
  philox::Block block;
  for (int64_t start = 0; start < elements; start += threads * ranks, position = position.after(4)) {
    for (int64_t thread = 0; thread < threads && start + thread < elements; thread += philox::BLOCK) {
      block.threads = std::min<int64_t>(philox::BLOCK, elements - start - thread);
      philox::generate(position, thread, block);
      int64_t first = start + thread;
      for (int rank = 0; rank < ranks && first < elements; rank++, first += threads) {
        visit(block, rank, first, std::min<int64_t>(philox::BLOCK, elements - first));
      }
    }
  }
}

inline void draw_elements(
    at::TensorIteratorBase& output, Generator& generator, int ranks,
    c10::function_ref<void(at::TensorIteratorBase&, const philox::Block&, int rank, int64_t first, int count)>
        write) {
  const int64_t elements = output.numel();
  if (elements == 0) {
    return;
  }
  philox::Position start = generator.reserve(4 * divide_up(elements, threads_for(elements) * ranks));
  if (!output.can_use_32bit_indexing()) {
    for (at::TensorIteratorBase& part : output.with_32bit_indexing()) {
      draw_elements(part, generator, ranks, write);
    }
    return;
  }
  run_grid(start, elements, ranks, [&](const philox::Block& block, int rank, int64_t first, int count) {
    write(output, block, rank, first, count);
  });
}

// Writes values to some elements, which are numbered in the order of the output's memory.
template <class T>
[[gnu::noinline]] void store(at::TensorIteratorBase& output, int64_t first, int count, const T* values) {
  const c10::ScalarType dtype = output.dtype();
  if (dtype == c10::CppTypeToScalarType<T>::value && output.is_contiguous()) {
    std::copy_n(values, count, static_cast<T*>(output.data_ptr(0)) + first);
    return;
  }
  auto store_rows = [&](char** data, const int64_t* strides, int64_t columns, int64_t rows) {
    for (int64_t row = 0; row < rows; row++) {
      for (int64_t column = 0; column < columns; column++) {
        c10::cast_and_store(dtype, data[0] + row * strides[1] + column * strides[0], *values++);
      }
    }
  };
  output.serial_for_each(at::TensorIteratorBase::loop2d_t(store_rows), {first, first + count});
}

// Gives each element a value from the sampler, transformed.
template <class Drawn, class Transform>
void fill(at::TensorIteratorBase& output, Generator& generator, philox::Sampler<Drawn>* sample,
          Transform transform) {
  auto write = [&](at::TensorIteratorBase& part, const philox::Block& block, int rank, int64_t first,
                   int count) {
    Drawn drawn[philox::BLOCK];
    std::invoke_result_t<Transform, Drawn> values[philox::BLOCK];
    sample(block, rank, drawn);
    std::transform(drawn, drawn + count, values, transform);
    store(part, first, count, values);
  };
  draw_elements(output, generator, 16 / sizeof(Drawn), write);
}

// These two draw doubles for a tensor of doubles, and floats for any other.
template <class Transform>
void fill_from_uniform(at::TensorIteratorBase& output, Generator& generator, Transform transform) {
  if (output.dtype() == at::kDouble) {
    fill(output, generator, philox::uniform_doubles, transform);
  } else {
    fill(output, generator, philox::uniform_floats, transform);
  }
}

template <class Transform>
void fill_from_normal(at::TensorIteratorBase& output, Generator& generator, Transform transform) {
  if (output.dtype() == at::kDouble) {
    fill(output, generator, philox::normal_doubles, transform);
  } else {
    fill(output, generator, philox::normal_floats, transform);
  }
}

}  // namespace simcuda
