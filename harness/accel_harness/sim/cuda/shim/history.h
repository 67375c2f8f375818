// What the default streams have done, for the search for races in races/.
//
// Python does not see the calls that stay native. But a side stream that reads a tensor has to know whether
// the default stream wrote it since the last wait, and a pinned tensor whether the host has waited since.
#pragma once

#include "clock.h"
#include "python.h"
#include "twins.h"

namespace simcuda {

// For each device, the last tick at which the host waited for the default stream, as `item()` does.
inline std::atomic<int64_t> host_waited_at[MAX_DEVICES];

// Asking Python for the user's line costs as much as an op, so Python says how many times it may be asked.
inline std::atomic<int64_t> lines_allowed{0};

// Whether Python wants to be called around each op that makes the host wait.
inline std::atomic<bool> reports_waits{false};

// The traces of one call.
class Trace {
 public:
  explicit Trace(const c10::OperatorHandle& op) : op_(op.operator_name().name.c_str()) {
    if (C10_UNLIKELY(lines_allowed.load(std::memory_order_relaxed) > 0) && Py_IsInitialized()) {
      lines_allowed.fetch_sub(1, std::memory_order_relaxed);
      line_ = call_python("harness_simcuda::note_line", {}).back().toInt();
    }
  }

  void use(const TensorImpl* tensor, bool written) {
    // Python sees the ops of a thread that is on any side stream, and knows which stream runs a peer copy.
    if (!tensor->is_cuda() || !tensor->has_storage() || this_thread.side_streams > 0) {
      return;
    }
    const Storage& storage = tensor->unsafe_storage();
    auto* block = storage.data_ptr().cast_context<Block>(Block::destroy);
    // Nothing is kept of a use with gaps, such as a column's, since another stream may rightly use the gaps.
    if (block && tensor->numel() > 0 && tensor->is_non_overlapping_and_dense()) {
      size_t bytes = tensor->numel() * tensor->itemsize();
      LastUse* uses = written ? block->marks.writes : block->marks.reads;
      uses[bytes == storage.nbytes()].note(op_, line_, tensor->storage_offset() * tensor->itemsize(), bytes);
    }
  }

  static void host_is_about_to_wait(DeviceIndex index) {
    if (index != HOST && is_reporting()) {
      call_python("harness_simcuda::before_wait", {static_cast<int64_t>(index)});
    }
  }

  static void host_waits_for(DeviceIndex index) {
    if (is_default_stream(index)) {
      host_waited_at[index] = current_tick++;
      if (is_reporting()) {
        call_python("harness_simcuda::after_wait", {});
      }
    }
  }

 private:
  static bool is_reporting() {
    return C10_UNLIKELY(reports_waits.load(std::memory_order_relaxed)) && Py_IsInitialized();
  }

  static bool is_default_stream(DeviceIndex index) {
    return index >= 0 && this_thread.current_streams[index] == 0;
  }

  const char* op_;  // aten's ops are never unregistered, so this outlives every tensor
  int64_t line_ = 0;
};

}  // namespace simcuda
