// c10::Allocator: device memory, pinned memory, and the host memory that kernels compute in.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <map>
#include <mutex>

#include "twins.h"

namespace simcuda {

// What torch takes for CUDA's allocator. Each device's own is a CachingAllocator.
class DeviceMemory final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override { return allocate_on(resolve(HOST), bytes); }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t pool) override {
    for (DeviceIndex index = 0; index < device_count; index++) {
      of(index).empty_cache(pool);
    }
  }
  void recordStream(const c10::DataPtr& pointer, c10::Stream stream) override {
    auto* block = pointer.cast_context<Block>(Block::destroy);
    if (block && block->chunk()) {
      of(block->index).record_stream(block->chunk(), stream);
    }
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex index) override {
    return of(index).stats();
  }
  void resetAccumulatedStats(DeviceIndex index) override { of(index).reset_totals(); }
  void resetPeakStats(DeviceIndex index) override { of(index).reset_peaks(); }
  std::pair<size_t, size_t> getMemoryInfo(DeviceIndex index) override {
    return {of(index).free_bytes(), device_capacity};
  }

 private:
  static CachingAllocator& of(DeviceIndex index) { return CachingAllocator::of(resolve(index)); }
};

// Ordinary memory, whose addresses are remembered so that `is_pinned()` can answer. As in
// ATen/core/CachingHostAllocator.h, sizes are rounded up to a power of two and freed blocks are used again.
class PinnedMemory final : public at::HostAllocator {
 public:
  // Never destroyed, because tensors are still freed while the process exits.
  static PinnedMemory& instance() {
    static auto* instance = new PinnedMemory;
    return *instance;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) {
      return {nullptr, nullptr, release, Device(at::kCPU)};
    }
    const size_t size = std::bit_ceil(bytes);
    std::lock_guard lock(memory_mutex);
    std::vector<char*>& cached = cached_[size];
    char* data = nullptr;
    if (cached.empty()) {
      data = static_cast<char*>(c10::alloc_cpu(size));
      sizes_[data] = size;
      stats_.allocations.increase(1);
      stats_.allocated_bytes.increase(size);
    } else {
      data = cached.back();
      cached.pop_back();
    }
    stats_.active_requests.increase(1);
    stats_.active_bytes.increase(size);
    return {data, data, release, Device(at::kCPU)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  bool record_event(void*, void*, c10::Stream) override { return true; }

  void empty_cache() override {
    std::lock_guard lock(memory_mutex);
    for (const auto& [size, blocks] : std::exchange(cached_, {})) {
      for (char* data : blocks) {
        sizes_.erase(data);
        c10::free_cpu(data);
        stats_.allocations.decrease(1);
        stats_.allocated_bytes.decrease(size);
      }
    }
  }

  at::HostStats get_stats() override {
    std::lock_guard lock(memory_mutex);
    return stats_;
  }
  void reset_accumulated_stats() override { reset(&Stat::reset_accumulated); }
  void reset_peak_stats() override { reset(&Stat::reset_peak); }

  // For cudaHostRegister and cudaHostUnregister. Each returns whether it could.
  bool add(const char* start, size_t bytes) {
    std::lock_guard lock(memory_mutex);
    return !sizes_.contains(start) && registered_.emplace(start, bytes).second;
  }
  bool remove(const char* start) {
    std::lock_guard lock(memory_mutex);
    return registered_.erase(start);
  }

  bool holds(const void* pointer) const {
    std::lock_guard lock(memory_mutex);
    return covers(sizes_, pointer) || covers(registered_, pointer);
  }

 private:
  using Stat = c10::CachingAllocator::Stat;
  using Ranges = std::map<const char*, size_t>;

  static bool covers(const Ranges& ranges, const void* pointer) {
    auto* address = static_cast<const char*>(pointer);
    auto next = ranges.upper_bound(address);
    if (next == ranges.begin()) {
      return false;
    }
    auto [start, bytes] = *std::prev(next);
    return address < start + bytes;
  }

  static void release(void* context) {
    auto* data = static_cast<char*>(context);
    PinnedMemory& self = instance();
    std::lock_guard lock(memory_mutex);
    const size_t size = self.sizes_.at(data);
    self.cached_[size].push_back(data);
    self.stats_.active_requests.decrease(1);
    self.stats_.active_bytes.decrease(size);
    size_t cached_bytes = self.stats_.allocated_bytes.current - self.stats_.active_bytes.current;
    if (cached_bytes > MOST_RESIDENT_CACHE) {
      discard(data, size);
    }
  }

  void reset(void (Stat::*how)()) {
    std::lock_guard lock(memory_mutex);
    for (Stat* stat :
         {&stats_.allocations, &stats_.allocated_bytes, &stats_.active_requests, &stats_.active_bytes}) {
      (stat->*how)();
    }
  }

  Ranges sizes_;
  Ranges registered_;
  std::map<size_t, std::vector<char*>> cached_;  // by size
  at::HostStats stats_;
};

// The CPU's allocator. It refuses a kernel more than its device has left, before the host pays for it.
class HostMemory final : public c10::Allocator {
 public:
  explicit HostMemory(c10::Allocator* original) : original_(original) {}
  c10::DataPtr allocate(size_t bytes) override {
    const DeviceIndex index = this_thread.computing_on;
    if (index == HOST || bytes == 0) {
      return original_->allocate(bytes);
    }
    if (bytes <= spare_memory.bytes) {
      return std::exchange(spare_memory, {}).memory;
    }
    if (bytes > SpareMemory::MOST_BYTES && MemoryScope::may_borrow_chunk()) {
      if (c10::DataPtr lent = CachingAllocator::of(index).lend(bytes)) {
        return lent;
      }
    }
    if (bytes >= LARGE) {
      CachingAllocator::of(index).require_room(bytes);
    }
    return original_->allocate(bytes);
  }
  c10::DeleterFnPtr raw_deleter() const override { return original_->raw_deleter(); }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    original_->copy_data(to, from, bytes);
  }

 private:
  static constexpr size_t LARGE = 1 << 20;  // a smaller result is checked when it is labelled cuda
  c10::Allocator* original_;
};

}  // namespace simcuda
