// How many devices there are, each thread's current device and streams, and which streams are capturing.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <atomic>
#include <mutex>
#include <set>

namespace simcuda {

using c10::Device;
using c10::DeviceIndex;

constexpr auto CUDA = c10::DeviceType::CUDA;
constexpr int MAX_DEVICES = 128;
constexpr DeviceIndex HOST = -1;

inline std::atomic<DeviceIndex> device_count{0};

struct ThreadState {
  DeviceIndex current_device = 0;
  DeviceIndex computing_on = HOST;  // the device whose kernel this thread is running
  int side_streams = 0;             // how many devices have a current stream that is not their default
  c10::StreamId current_streams[MAX_DEVICES] = {};
};
inline thread_local constinit ThreadState this_thread;

// The device that an index names. A negative one names the current device.
inline DeviceIndex resolve(int64_t index) {
  if (index < 0) {
    index = this_thread.current_device;
  }
  int count = device_count;
  TORCH_CHECK(count > 0, "No CUDA GPUs are available");
  if (index >= count) {
    constexpr int32_t cudaErrorInvalidDevice = 101;
    throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, cudaErrorInvalidDevice,
                                c10::str("CUDA error: invalid device ordinal. There is no cuda:", index,
                                         " among ", count, " simulated devices.\nLikely fix: use a lower ",
                                         "index, or raise `devices` under [tool.harness.backend.simcuda]."));
  }
  return static_cast<DeviceIndex>(index);
}

inline std::atomic<bool> capturing{false};  // whether a CUDA graph is being captured

// The stream on which the capture began, and those that have joined it. No two side streams have one id.
struct CapturingStreams {
  std::mutex mutex;
  std::set<c10::StreamId> ids;
};
inline auto& capturing_streams = *new CapturingStreams;

inline bool is_capturing(c10::StreamId stream) {
  if (C10_LIKELY(!capturing)) {
    return false;
  }
  std::lock_guard<std::mutex> lock(capturing_streams.mutex);
  return capturing_streams.ids.contains(stream);
}

// The same of this thread's current stream.
inline bool is_capturing() { return is_capturing(this_thread.current_streams[this_thread.current_device]); }

extern "C" [[gnu::visibility("default")]] void simcuda_set_stream_capturing(c10::StreamId stream, bool on) {
  std::lock_guard<std::mutex> lock(capturing_streams.mutex);
  if (on) {
    capturing_streams.ids.insert(stream);
  } else {
    capturing_streams.ids.erase(stream);
  }
  capturing = !capturing_streams.ids.empty();
}

}  // namespace simcuda
