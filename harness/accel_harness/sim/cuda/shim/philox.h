// cuRAND's Philox4x32-10, and the uniform and normal values that it makes of the bits.
//
// Each thread of a CUDA kernel has its own stream of 32-bit words, which come four at a time. A word depends
// only on the seed, the thread's number and the word's offset in the stream.
// Sources: curand_philox4x32_x.h, curand_uniform.h and curand_normal.h.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <utility>

namespace simcuda::philox {

// Where every thread of one kernel starts. The offset counts words, and is a multiple of 4.
struct Position {
  uint64_t seed;
  uint64_t offset;

  Position after(uint64_t words) const { return {seed, offset + words}; }
};

constexpr int ROUNDS = 10;

// One round of the cipher that turns a counter into random words.
[[gnu::always_inline]] inline void mix(uint64_t seed, uint32_t round, uint32_t& a, uint32_t& b, uint32_t& c,
                                       uint32_t& d) {
  const uint32_t key_low = seed + round * 0x9E3779B9, key_high = (seed >> 32) + round * 0xBB67AE85;
  const uint64_t first = uint64_t{0xD2511F53} * a, second = uint64_t{0xCD9E8D57} * c;
  a = static_cast<uint32_t>(second >> 32) ^ b ^ key_low;
  b = second;
  c = static_cast<uint32_t>(first >> 32) ^ d ^ key_high;
  d = first;
}

inline std::array<uint32_t, 4> four_words(Position position, uint32_t thread) {
  uint32_t a = position.offset >> 2, b = position.offset >> 34, c = thread, d = 0;
  for (int round = 0; round < ROUNDS; round++) {
    mix(position.seed, round, a, b, c, d);
  }
  return {a, b, c, d};
}

// Both are in (0, 1].
[[gnu::always_inline]] inline float uniform(uint32_t word) {
  return static_cast<float>(word) * 0x1p-32f + 0x1p-33f;
}
inline double uniform(uint32_t low, uint32_t high) {
  return static_cast<double>(low ^ (uint64_t{high} << 21)) * 0x1p-53 + 0x1p-54;
}

// The next two are series, accurate to a float's rounding, because a loop over libm's is not vectorized.
[[gnu::always_inline]] inline float logarithm(float positive) {
  constexpr int32_t ROOT_OF_HALF = 0x3F3504F3;
  int32_t bits = std::bit_cast<int32_t>(positive);
  int32_t exponent = (bits - ROOT_OF_HALF) >> 23;
  float mantissa = std::bit_cast<float>(bits - (exponent << 23));  // within a factor of sqrt(2) of 1
  float x = (mantissa - 1) / (mantissa + 1), square = x * x;
  float series = 1 + square * (1.f / 3 + square * (1.f / 5 + square * (1.f / 7 + square * (1.f / 9))));
  return 2 * x * series + exponent * std::numbers::ln2_v<float>;
}

constexpr uint32_t QUARTER_TURN = 1u << 30;

// The angle is in units of 2^-32 turns.
[[gnu::always_inline]] inline float sine(uint32_t angle) {
  bool points_left = static_cast<int32_t>(angle + QUARTER_TURN) < 0;
  int32_t mirrored = points_left ? 2 * QUARTER_TURN - angle : angle;
  float x = (mirrored + 0.5f) * (std::numbers::pi_v<float> * 0x1p-31f), square = x * x;
  float tail = 1.f / 5040 - square * (1.f / 362880 - square * (1.f / 39916800));
  return x * (1 - square * (1.f / 6 - square * (1.f / 120 - square * tail)));
}

// One thread's stream, for the kernels in which a thread takes as many words as it turns out to need.
class Thread {
 public:
  Thread(Position start, uint32_t number) : next_(start), number_(number) {}

  uint32_t word() {
    if (used_ == 4) {
      words_ = four_words(next_, number_);
      next_ = next_.after(4);
      used_ = 0;
    }
    return words_[used_++];
  }

  float uniform() { return philox::uniform(word()); }

  // The Box-Muller transform makes two at a time.
  float normal() {
    if (spare_normal_) {
      return *std::exchange(spare_normal_, std::nullopt);
    }
    float radius = std::sqrt(-2 * logarithm(uniform()));
    uint32_t angle = word();
    spare_normal_ = radius * sine(angle + QUARTER_TURN);
    return radius * sine(angle);
  }

 private:
  Position next_;
  uint32_t number_;
  std::array<uint32_t, 4> words_{};
  int used_ = 4;
  std::optional<float> spare_normal_;
};

constexpr int BLOCK = 256;  // threads

// Four words for each of a block's threads. Each thread makes four 32-bit values of them, or two of 64 bits.
struct Block {
  uint32_t words[4][BLOCK] = {};
  int threads = 0;

  void set_counter(int i, Position position, uint32_t thread) {
    words[0][i] = position.offset >> 2;
    words[1][i] = position.offset >> 34;
    words[2][i] = thread;
    words[3][i] = 0;
  }
};

// At -O2 a loop is vectorized only if its length is known. So the hot ones go in groups, and may overshoot.
constexpr int GROUP = 16;

// Turns a block's counters into their random words, side by side, which is twice as fast as one by one.
inline void encrypt(uint64_t seed, Block& block) {
  auto& [a, b, c, d] = block.words;
  const int threads = block.threads;
  for (int round = 0; round < ROUNDS; round++) {
    for (int group = 0; group < threads; group += GROUP) {
      for (int i = 0; i < GROUP; i++) {
        mix(seed, round, a[group + i], b[group + i], c[group + i], d[group + i]);
      }
    }
  }
}

// `four_words` for all of a block's threads.
inline void generate(Position position, uint32_t first_thread, Block& block) {
  for (int i = 0; i < block.threads; i++) {
    block.set_counter(i, position, first_thread + i);
  }
  encrypt(position.seed, block);
}

// Writes every thread's value of one rank: its first, its second, and so on. There is room for BLOCK values.
template <class T>
using Sampler = void(const Block&, int rank, T* values);

inline void words(const Block& block, int rank, uint32_t* values) {
  std::copy_n(block.words[rank], block.threads, values);
}

inline void long_words(const Block& block, int rank, uint64_t* values) {
  for (int i = 0; i < block.threads; i++) {
    values[i] = uint64_t{block.words[2 * rank][i]} << 32 | block.words[2 * rank + 1][i];
  }
}

inline void uniform_floats(const Block& block, int rank, float* values) {
  for (int i = 0; i < block.threads; i++) {
    values[i] = uniform(block.words[rank][i]);
  }
}

inline void uniform_doubles(const Block& block, int rank, double* values) {
  for (int i = 0; i < block.threads; i++) {
    values[i] = uniform(block.words[2 * rank][i], block.words[2 * rank + 1][i]);
  }
}

// Box-Muller: a pair of words is a radius and an angle, which give a sine and then a cosine.
inline void normal_floats(const Block& block, int rank, float* __restrict values) {
  const uint32_t *radii = block.words[rank & 2], *angles = block.words[rank | 1];
  const uint32_t phase = rank % 2 * QUARTER_TURN;
  for (int group = 0; group < block.threads; group += GROUP) {
    float squared_radii[GROUP];
    for (int i = 0; i < GROUP; i++) {
      squared_radii[i] = -2 * logarithm(uniform(radii[group + i]));
      values[group + i] = sine(angles[group + i] + phase);
    }
    for (int i = 0; i < GROUP; i++) {
      values[group + i] *= std::sqrt(squared_radii[i]);
    }
  }
}

inline void normal_doubles(const Block& block, int rank, double* values) {
  for (int i = 0; i < block.threads; i++) {
    double radius = std::sqrt(-2 * std::log(uniform(block.words[0][i], block.words[1][i])));
    double angle = 2 * std::numbers::pi * uniform(block.words[2][i], block.words[3][i]);
    values[i] = radius * (rank == 0 ? std::sin(angle) : std::cos(angle));
  }
}

}  // namespace simcuda::philox
