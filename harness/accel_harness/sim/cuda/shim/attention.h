// What the fused attention kernels in ops/attention/ need from C++.
#pragma once

#include <ATen/core/PhiloxRNGEngine.h>

#include <utility>

#include "devices.h"
#include "dispatch_stubs.h"

#pragma GCC visibility push(default)
extern "C" {

// What curand_uniform gives after curand_init(seed, subsequence, offset).
void simcuda_draw_for_attention(float* numbers, int64_t count, uint64_t seed, uint64_t subsequence,
                                uint64_t offset) {
  at::Philox4_32 engine(seed, subsequence, offset / 4);
  for (uint64_t skipped = 0; skipped < offset % 4; skipped++) {
    engine();
  }
  for (int64_t i = 0; i < count; i++) {
    numbers[i] = static_cast<float>(engine()) * 0x1p-32f + 0x1p-33f;
  }
}

// Names the device, or HOST, whose memory this thread's CPU kernels use. Returns the one before.
int simcuda_compute_on(int index) { return std::exchange(simcuda::this_thread.computing_on, index); }
}
#pragma GCC visibility pop
