// What the fused attention kernels in ops/attention/ need from C++.
#pragma once

#include <algorithm>

#include "dispatch_stubs.h"
#include "generator.h"

namespace simcuda {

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
  philox::Block block;
  for (int64_t done = 0; done < count;) {
    const int64_t skipped = (offset + done) % 4;
    const int64_t taken = std::min(4 * philox::BLOCK - skipped, count - done);
    block.threads = (skipped + taken + 3) / 4;  // here they are adjacent counters of one thread
    for (int i = 0; i < block.threads; i++) {
      block.set_counter(i, {seed, offset + done + 4 * i}, subsequence);
    }
    philox::encrypt(seed, block);
    for (size_t word = skipped; word < static_cast<size_t>(skipped + taken); word++) {
      numbers[done++] = philox::uniform(block.words[word % 4][word / 4]);
    }
  }
}
}
#pragma GCC visibility pop

}  // namespace simcuda
