// The clock that orders the work of streams, and the marks that it leaves on memory. See history.h.
#pragma once

#include <atomic>
#include <cstdint>

namespace simcuda {

// It moves only when something may have to be ordered: at an event, a wait, or an op on a side stream.
inline std::atomic<int64_t> current_tick{1};

// The last op on a default stream that used a range of a storage's bytes in one way.
struct LastUse {
  std::atomic<int64_t> tick{0};  // 0 if there has been none
  std::atomic<const char*> op{nullptr};
  std::atomic<int64_t> line{0};  // Python's number for the user's line, or 0 if it was not noted
  std::atomic<int64_t> offset{0};
  std::atomic<int64_t> size{0};

  void note(const char* name, int64_t line_number, int64_t first_byte, int64_t bytes) {
    tick.store(current_tick.load(std::memory_order_relaxed), std::memory_order_relaxed);
    op.store(name, std::memory_order_relaxed);
    line.store(line_number, std::memory_order_relaxed);
    offset.store(first_byte, std::memory_order_relaxed);
    size.store(bytes, std::memory_order_relaxed);
  }
};

// What is kept for one storage. A use of a part does not take the place of a use of the whole.
struct Marks {
  int64_t identity = 0;  // given when Python first asks. Unlike an address, it is never reused.
  LastUse writes[2];     // of a part, and of the whole
  LastUse reads[2];
};

// What Python reads of a storage. Keep in step with `History` in binding.py.
struct History {
  struct Use {
    int64_t tick;
    const char* op;
    int64_t line;
    int64_t offset;
    int64_t size;
  };
  int64_t identity;
  Use writes[2];
  Use reads[2];
  // Of its chunk. The position is 0 if it has none.
  int64_t position = 0;
  int64_t size = 0;
  int64_t device = 0;
  int64_t stream = 0;
  uint64_t recorded_streams = 0;
};

}  // namespace simcuda
