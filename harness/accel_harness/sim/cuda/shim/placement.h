// How a kernel's results come to lie in a device's memory.
//
// A CPU kernel allocates from the host, so its temporaries are in no figure and disturb no address. Each
// result is then copied into a chunk of the caching allocator. For a large pointwise op that would double the
// time, so it is lent the chunk that its result is going to get.
#pragma once

#include <ATen/Context.h>
#include <c10/core/Storage.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/flat_hash_map.h>

#include <cstring>

#include "caching_allocator.h"

namespace simcuda {

// What the table of facts says of an op. Keep in step with `_OpTrait` in api/cuda_memory.py.
enum class OpTrait { NONE, ONLY_ALLOCATES, USES_CUBLAS };
inline auto& op_traits = *new ska::flat_hash_map<const c10::OperatorName*, OpTrait>;  // filled at start-up

// For each device, the streams that cuBLAS has a workspace on. Python holds the workspaces.
inline std::atomic<StreamSet> cublas_streams[MAX_DEVICES];

using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
inline void place_temporaries();  // in twins.h

// One call of an op, as the memory sees it.
class MemoryScope {
 public:
  explicit MemoryScope(const c10::OperatorHandle& op) : op_(op), outer_(std::exchange(current_, this)) {
    auto found = op_traits.find(&op.operator_name());
    trait_ = found == op_traits.end() ? OpTrait::NONE : found->second;
  }
  MemoryScope(const MemoryScope&) = delete;
  ~MemoryScope() { current_ = outer_; }

  // Runs Python's kernel. The tensors that it makes on cuda stay in host memory until it returns, since a
  // GPU's kernel would not make them all. Those that are still alive then are its results.
  template <class Body>
  void with_temporaries(Body body) {
    if (temporaries) {
      return body();
    }
    std::vector<WeakStorage> made;
    temporaries = &made;
    auto end = c10::make_scope_exit([] { temporaries = nullptr; });
    body();
    place_temporaries();
  }

  // Call it once the op has computed.
  void take_workspace(DeviceIndex index) const {
    if (trait_ != OpTrait::USES_CUBLAS || index == HOST) {
      return;
    }
    StreamSet stream = StreamSet{1} << slot_of(this_thread.current_streams[index]);
    bool is_due = !(cublas_streams[index] & stream) && !is_uncounted;
    // In a private pool the workspace would keep the pool from being released.
    if (is_due && !CachingAllocator::of(index).has_routes() &&
        !(cublas_streams[index].fetch_or(stream) & stream)) {
      call_python("harness_simcuda::take_cublas_workspace", {static_cast<int64_t>(index)});
    }
  }

  // Whether this thread's op is one like torch.empty.
  static bool only_allocates() { return current_ && current_->trait_ == OpTrait::ONLY_ALLOCATES; }

  // Whether this thread's op is sure to write to none of its arguments. A schema alone does not tell:
  // batch norm's does not say that it updates the running statistics.
  static bool only_reads() {
    return current_ && current_->op_.hasTag(at::Tag::pointwise) && !current_->op_.schema().is_mutable();
  }

  // Whether to lend a chunk for a kernel's large allocation: only for its first, which is mostly the result.
  // Other kernels may ask through `raw_allocate`, as oneDNN does, and that takes only the CPU's own pointers.
  static bool may_borrow_chunk() {
    return current_ && !std::exchange(current_->has_allocated_, true) && !temporaries && only_reads();
  }

  static inline thread_local constinit std::vector<WeakStorage>* temporaries = nullptr;

 private:
  static inline thread_local constinit MemoryScope* current_ = nullptr;
  const c10::OperatorHandle& op_;
  MemoryScope* outer_;
  OpTrait trait_;
  bool has_allocated_ = false;
};

// The host memory that this thread's last small result was computed in. Its next kernel gets it again, since
// the host's aligned allocation costs more than the copy does.
struct SpareMemory {
  static constexpr size_t MOST_BYTES = 4096;
  c10::DataPtr memory;
  size_t bytes = 0;
};
inline thread_local SpareMemory spare_memory;

// Copies from memory that is about to be freed, so that the host never holds a large result twice.
inline void move_bytes(char* to, const char* from, size_t bytes) {
  constexpr size_t step = 32 << 20;
  for (; bytes > step; to += step, from += step, bytes -= step) {
    std::memcpy(to, from, step);
    discard(from, step);
  }
  std::memcpy(to, from, bytes);
}

// Gives a CPU storage a device's memory, unless it has that. From then on it grows in that memory, too.
inline void place(c10::Storage& host, DeviceIndex index, bool has_values) {
  CachingAllocator& allocator = CachingAllocator::of(index);
  if (host.allocator() == &allocator) {
    return;
  }
  const size_t bytes = host.nbytes();
  if (allocator.keep(host.data_ptr(), bytes)) {
    return host.unsafeGetStorageImpl()->set_allocator(&allocator);
  }
  c10::DataPtr memory = allocator.allocate(bytes);
  auto* to = static_cast<char*>(memory.get());
  auto* from = static_cast<const char*>(host.data());
  // Other memory, such as a NumPy array's, has users that could not follow it.
  const bool can_move = host.resizable() && host.allocator() == c10::GetCPUAllocator();
  if (bytes && has_values && can_move) {
    move_bytes(to, from, bytes);
  } else if (bytes && has_values) {
    std::memcpy(to, from, bytes);
  }
  if (can_move) {
    c10::DataPtr left = host.set_data_ptr(std::move(memory));
    if (bytes <= SpareMemory::MOST_BYTES && left.get_deleter() == host.allocator()->raw_deleter()) {
      spare_memory = {std::move(left), bytes};
    }
    host.unsafeGetStorageImpl()->set_allocator(&allocator);
  } else {
    host = c10::Storage(c10::Storage::use_byte_size_t(), bytes, std::move(memory), &allocator, true);
  }
}

}  // namespace simcuda
