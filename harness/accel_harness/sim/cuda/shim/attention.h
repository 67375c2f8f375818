// What the fused attention kernels in ops/attention/ need from C++.
#pragma once

#include <utility>

#include "dispatch_stubs.h"
#include "generator.h"

namespace simcuda {

constexpr int ADJACENT_NUMBERS = 4 * philox::GROUP;

// The next uniform numbers of one thread's stream.
SIMCUDA_VECTORIZED inline void draw_adjacent(philox::Position start, uint32_t thread,
                                             float* __restrict numbers) {
  for (int i = 0; i < philox::GROUP; i++) {
    auto [a, b, c, d] = philox::four_words(start.after(4 * i), thread);
    numbers[4 * i] = philox::uniform(a);
    numbers[4 * i + 1] = philox::uniform(b);
    numbers[4 * i + 2] = philox::uniform(c);
    numbers[4 * i + 3] = philox::uniform(d);
  }
}

#pragma GCC visibility push(default)
extern "C" {

// Moves a device's generator past some words, and writes its seed and its earlier offset.
void simcuda_reserve_for_attention(int index, uint64_t words, uint64_t* state) {
  guarded([&] {
    philox::Position position = default_generator(resolve(index)).get<Generator>()->reserve(words);
    state[0] = position.seed;
    state[1] = position.offset;
  });
}

// What curand_uniform gives after curand_init(seed, subsequence, offset), for any offset.
void simcuda_draw_for_attention(float* numbers, int64_t count, uint64_t seed, uint32_t subsequence,
                                uint64_t offset) {
  for (int64_t done = 0; done < count;) {
    const int64_t skipped = (offset + done) % 4;
    const int64_t taken = std::min(ADJACENT_NUMBERS - skipped, count - done);
    float drawn[ADJACENT_NUMBERS];
    draw_adjacent({seed, offset + done - skipped}, subsequence, drawn);
    std::copy_n(drawn + skipped, taken, numbers + done);
    done += taken;
  }
}

// Names the device, or HOST, whose memory this thread's CPU kernels use. Returns the one before.
int simcuda_compute_on(int index) { return std::exchange(this_thread.computing_on, index); }
}
#pragma GCC visibility pop

}  // namespace simcuda
