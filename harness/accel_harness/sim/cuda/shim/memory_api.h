// The entry points for memory. What torch.accelerator has a function for goes through DeviceMemory instead.
#pragma once

#include <thread>

#include "allocators.h"

namespace simcuda {

// A flat table for Python, with its length in front. It is valid until this thread asks for the next.
inline const int64_t* reply(const std::vector<int64_t>& table) {
  static thread_local std::vector<int64_t> kept;
  kept.assign(1, static_cast<int64_t>(table.size()));
  kept.insert(kept.end(), table.begin(), table.end());
  return kept.data();
}

// Whose allocations go to a private pool. Keep in step with `Route` in binding.py.
enum class Route { ALL, THIS_THREAD, THIS_STREAM, CAPTURING_STREAMS };

inline std::function<bool(c10::StreamId)> filter_for(Route route, DeviceIndex index) {
  switch (route) {
    case Route::THIS_THREAD:
      return [thread = std::this_thread::get_id()](auto) { return std::this_thread::get_id() == thread; };
    case Route::THIS_STREAM:
      return [own = this_thread.current_streams[index]](auto stream) { return stream == own; };
    case Route::CAPTURING_STREAMS:
      return [](auto stream) { return is_capturing(stream); };
    default:
      return [](auto) { return true; };
  }
}

// A CPU DataPtr that keeps something else alive.
template <class Owner>
c10::DataPtr pointer_held_by(Owner owner, void* data) {
  auto destroy = [](void* context) { delete static_cast<Owner*>(context); };
  return {data, new Owner(std::move(owner)), destroy, Device(at::kCPU)};
}

inline Storage shared(StorageImpl* storage) { return c10::intrusive_ptr<StorageImpl>::reclaim_copy(storage); }

#pragma GCC visibility push(default)
extern "C" {

// Settings

void simcuda_set_capacity(uint64_t bytes, double fraction) {
  device_capacity = bytes;
  for (int index = 0; index < MAX_DEVICES; index++) {
    CachingAllocator::of(index).fraction = fraction;
  }
}

void simcuda_set_op_trait(const char* name, const char* overload, OpTrait trait) {
  guarded([&] {
    op_traits[&c10::Dispatcher::singleton().findSchemaOrThrow(name, overload).operator_name()] = trait;
  });
}

void simcuda_set_memory_fraction(double fraction, int index) {
  guarded([&] { CachingAllocator::of(resolve(index)).fraction = fraction; });
}

double simcuda_memory_fraction(int index) {
  return guarded([&] { return CachingAllocator::of(resolve(index)).fraction.load(); });
}

void simcuda_set_caching(bool on) { caches_memory = on; }

bool simcuda_is_caching() { return caches_memory; }

bool simcuda_set_uncounted(bool on) { return std::exchange(is_uncounted, on); }

void simcuda_forget_cublas_workspaces() { std::fill_n(cublas_streams, MAX_DEVICES, 0); }

// Streams

void simcuda_record_stream(TensorImpl* tensor, int index, int64_t stream) {
  guarded([&] {
    if (block_of(tensor)) {
      c10::Stream recorded(c10::Stream::UNSAFE, Device(CUDA, resolve(index)), stream);
      c10::getDeviceAllocator(CUDA)->recordStream(tensor->storage().data_ptr(), recorded);
    }
  });
}

void simcuda_set_sleeping_streams(int index, StreamSet streams) {
  guarded([&] { CachingAllocator::of(resolve(index)).set_sleeping_streams(streams); });
}

// Private pools

void simcuda_begin_route(int index, uint64_t graph, uint64_t user, Route route) {
  guarded([&] {
    CachingAllocator::of(resolve(index)).begin_route({graph, user}, filter_for(route, resolve(index)));
  });
}

void simcuda_end_route(int index, uint64_t graph, uint64_t user) {
  guarded([&] { CachingAllocator::of(resolve(index)).end_route({graph, user}); });
}

int simcuda_add_pool_users(int index, uint64_t graph, uint64_t user, int change) {
  return guarded([&] { return CachingAllocator::of(resolve(index)).add_pool_users({graph, user}, change); });
}

void simcuda_empty_pool(int index, uint64_t graph, uint64_t user) {
  guarded([&] { CachingAllocator::of(resolve(index)).empty_cache({graph, user}); });
}

// Snapshots

const int64_t* simcuda_list_chunks(int index) {
  return guarded([&] {
    std::vector<int64_t> table;
    CachingAllocator::of(resolve(index)).list_chunks(table);
    return reply(table);
  });
}

const int64_t* simcuda_list_pools(int index) {
  return guarded([&] {
    std::vector<int64_t> table;
    CachingAllocator::of(resolve(index)).list_pools(table);
    return reply(table);
  });
}

// Three settings, and then the text that they were read from, with spaces between them.
const char* simcuda_allocator_settings() {
  return guarded([] {
    using Config = c10::CachingAllocator::AcceleratorAllocatorConfig;
    static thread_local std::string text;
    text =
        c10::str(static_cast<int64_t>(Config::max_split_size()), " ", Config::garbage_collection_threshold(),
                 " ", Config::use_expandable_segments(), " ", Config::last_allocator_settings());
    return text.c_str();
  });
}

void simcuda_report_allocator_events(bool on) { reports_allocator_events = on; }

// Storages

void simcuda_place_temporaries() { guarded(place_temporaries); }

PyObject* simcuda_borrow(StorageImpl* storage) {
  return guarded([&] {
    place_temporaries();
    Block* block = block_of(storage);
    TORCH_CHECK(block, "Cannot use a cuda storage that has no data");
    void* data = block->host.mutable_data();
    Chunk* chunk = block->chunk();
    auto memory = chunk ? pointer_held_by(chunk->segment->memory, data) : pointer_held_by(block->host, data);
    Storage host = foreign_storage(std::move(memory), block->host.nbytes(), block->index);
    return THPStorage_Wrap(wrap(std::move(host), block->index));
  });
}

// Makes a cuda storage use a CPU storage that processes share. Its own chunk, if any, stays allocated.
void simcuda_use_shared_memory(StorageImpl* storage, StorageImpl* host) {
  guarded([&] {
    Block* block = block_of(storage);
    TORCH_CHECK(block, "Cannot use a cuda storage that has no data");
    host->set_allocator(&CachingAllocator::of(block->index));
    c10::DataPtr pointer = pointer_over(shared(host), block->index);
    pointer.cast_context<Block>(Block::destroy)->reservation = block->host;
    storage->set_data_ptr_noswap(std::move(pointer));
    storage->set_nbytes(host->nbytes());
  });
}

// Pinned memory

// Keep in step with `_PINNED_STATS` in api/memory_figures.py.
const int64_t* simcuda_pinned_stats() {
  return guarded([] {
    at::HostStats stats = PinnedMemory::instance().get_stats();
    std::vector<int64_t> table;
    for (auto& stat : {stats.allocations, stats.allocated_bytes, stats.active_requests, stats.active_bytes}) {
      add_figures(table, stat);
    }
    return reply(table);
  });
}

void simcuda_reset_pinned_peaks() { PinnedMemory::instance().reset_peak_stats(); }

void simcuda_reset_pinned_totals() { PinnedMemory::instance().reset_accumulated_stats(); }

void simcuda_empty_pinned_cache() { PinnedMemory::instance().empty_cache(); }

bool simcuda_pin(const char* start, uint64_t bytes) {
  return guarded([&] {
    at::globalContext().lazyInitDevice(CUDA);  // until then torch takes nothing to be pinned
    return PinnedMemory::instance().add(start, bytes);
  });
}

bool simcuda_unpin(const char* start) { return PinnedMemory::instance().remove(start); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace simcuda
