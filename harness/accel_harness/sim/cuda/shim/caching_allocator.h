// CUDA's caching allocator, over host memory. Its facts are from c10/cuda/CUDACachingAllocator.cpp.
#pragma once

#include <c10/core/AllocatorConfig.h>
#include <c10/core/CPUAllocator.h>

#include <bit>
#include <functional>
#include <list>
#include <map>
#include <mutex>

#include "devices.h"
#include "python.h"
#include "segments.h"

namespace simcuda {

// It guards all the books of memory. Python is never called while it is held, and a fork waits for it.
inline constinit std::mutex memory_mutex;

inline std::atomic<size_t> device_capacity{0};
inline std::atomic<bool> caches_memory{true};
inline std::atomic<bool> reports_allocator_events{false};

// While it is set, this thread's cuda tensors are plain host memory, in no pool and no figure.
inline thread_local constinit bool is_uncounted = false;

inline bool is_counting() { return !is_uncounted && caches_memory.load(std::memory_order_relaxed); }

// How much freed memory may stay in the host's RAM, for each device and for pinned memory.
constexpr size_t MOST_RESIDENT_CACHE = 256 << 20;

// Keep in step with `_ACTIONS` in api/memory_snapshots.py.
enum class AllocatorEvent {
  ALLOC,
  FREE_REQUESTED,
  FREE_COMPLETED,
  SEGMENT_ALLOC,
  SEGMENT_FREE,
  SEGMENT_MAP,
  SEGMENT_UNMAP,
  OOM,
};

// Appends numbers to a table that Python reads as one flat list.
template <class... Numbers>
void add_row(std::vector<int64_t>& table, Numbers... numbers) {
  table.insert(table.end(), {static_cast<int64_t>(numbers)...});
}

// Keep in step with `read_figures` in api/memory_figures.py.
inline void add_figures(std::vector<int64_t>& table, const c10::CachingAllocator::Stat& stat) {
  add_row(table, stat.current, stat.peak, stat.allocated, stat.freed);
}

// One device's allocator. Its pointers are the CPU's, for the storages of twins.
class CachingAllocator final : public c10::Allocator {
  using Config = c10::CachingAllocator::AcceleratorAllocatorConfig;
  using Stats = c10::CachingDeviceAllocator::DeviceStats;
  using State = Chunk::State;

 public:
  // Never destroyed, because tensors are still freed while the process exits.
  static CachingAllocator& of(DeviceIndex index) {
    static auto* allocators = [] {
      auto* all = new CachingAllocator[MAX_DEVICES];
      for (int each = 0; each < MAX_DEVICES; each++) {
        all[each].index_ = static_cast<DeviceIndex>(each);
      }
      return all;
    }();
    return allocators[index];
  }

  // Null for memory that is not from such an allocator.
  static Chunk* chunk_of(const c10::DataPtr& pointer) { return pointer.cast_context<Chunk>(free); }

  c10::DataPtr allocate(size_t bytes) override {
    if (C10_UNLIKELY(bytes == 0 || !is_counting())) {
      TORCH_CHECK_WITH(OutOfMemoryError, bytes <= device_capacity, "CUDA out of memory. Tried to allocate ",
                       c10::CachingAllocator::format_size(bytes), ".");
      return c10::GetCPUAllocator()->allocate(bytes);
    }
    Chunk* chunk = take(bytes);
    return {chunk->data(), chunk, free, Device(at::kCPU)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  // The chunk that `allocate` would give, if it is cached, for what may be a result or a temporary.
  // It is in no figure until `keep`.
  c10::DataPtr lend(size_t bytes) {
    const size_t size = rounded(bytes);
    const c10::StreamId stream = this_thread.current_streams[index_];
    std::lock_guard lock(memory_mutex);
    Chunk* chunk = is_counting() && pending_.empty() ? find_cached(pool_for(stream), stream, size) : nullptr;
    if (!chunk || chunk->segment->is_expandable) {
      return {};
    }
    chunk = cut(chunk, size, bytes);
    chunk->state = State::LENT;
    return {chunk->data(), chunk, free, Device(at::kCPU)};
  }

  // Returns false, and does nothing, unless this allocator has lent the memory for so many bytes.
  bool keep(const c10::DataPtr& memory, size_t bytes) {
    Chunk* chunk = chunk_of(memory);
    if (!chunk || chunk->state != State::LENT || chunk->segment->device != index_ ||
        chunk->requested != bytes) {
      return false;
    }
    Lock lock(*this);
    hand_out(chunk);
    return true;
  }

  // Throws torch.OutOfMemoryError for a request that could not be met even with nothing cached.
  void require_room(size_t bytes) {
    std::unique_lock lock(memory_mutex);
    size_t held = is_counting() ? stats_.allocated_bytes[0].current : 0;
    lock.unlock();
    if (bytes > device_capacity - held) {
      allocate(bytes);
    }
  }

  void record_stream(Chunk* chunk, c10::Stream stream) {
    std::lock_guard lock(memory_mutex);
    if (stream.device_index() != index_) {
      chunk->recorded_streams = ~StreamSet{0};  // the set has no bit for it, and it may wait for any of ours
    } else if (slot_of(stream.id()) != slot_of(chunk->segment->stream)) {
      chunk->recorded_streams |= StreamSet{1} << slot_of(stream.id());
    }
  }

  // Work ends as soon as it is given, except on these streams. See races/sleeps.py.
  void set_sleeping_streams(StreamSet streams) {
    std::lock_guard lock(memory_mutex);
    sleeping_streams_ = streams;
    pending_.splice(pending_.end(), awaiting_streams_);
  }

  void empty_cache(c10::MempoolId_t only = {}) {
    Lock lock(*this);
    release_cache(only);
  }

  // Private pools

  // Returns how many users the pool then has.
  int add_pool_users(c10::MempoolId_t id, int change) {
    std::lock_guard lock(memory_mutex);
    Pool& pool = pool_of(id);
    TORCH_CHECK(pool.users + change >= 0, "The memory pool has already been released");
    return pool.users += change;
  }

  // `applies` is asked on the allocating thread, with its stream. The newest route that applies is taken.
  void begin_route(c10::MempoolId_t id, std::function<bool(c10::StreamId)> applies) {
    std::lock_guard lock(memory_mutex);
    for (const Route& route : routes_) {
      TORCH_CHECK(route.pool->id != id, "beginAllocateToPool: already recording to mempool_id");
    }
    pool_of(id).users++;
    routes_.push_front({&pool_of(id), std::move(applies)});
  }

  void end_route(c10::MempoolId_t id) {
    std::lock_guard lock(memory_mutex);
    bool found = routes_.remove_if([&](const Route& route) { return route.pool->id == id; });
    TORCH_CHECK(found, "endAllocatePool: not currently recording to mempool_id");
  }

  bool has_routes() {
    std::lock_guard lock(memory_mutex);
    return !routes_.empty();
  }

  // Figures

  std::atomic<double> fraction{1.0};  // of the capacity, that may be reserved

  Stats stats() {
    std::lock_guard lock(memory_mutex);
    stats_.max_split_size = static_cast<int64_t>(Config::max_split_size());
    return stats_;
  }

  size_t free_bytes() {
    std::lock_guard lock(memory_mutex);
    return unreserved();
  }

  void reset_peaks() {
    std::lock_guard lock(memory_mutex);
    for_each_stat([](auto& stat) { stat.reset_peak(); });
  }

  void reset_totals() {
    std::lock_guard lock(memory_mutex);
    for_each_stat([](auto& stat) { stat.reset_accumulated(); });
    stats_.num_alloc_retries = stats_.num_ooms = stats_.num_sync_all_streams = 0;
    stats_.num_device_alloc = stats_.num_device_free = 0;
  }

  // Each private pool's id, and its reserved bytes: of all its segments, of the small and of the large.
  void list_pools(std::vector<int64_t>& table) {
    std::lock_guard lock(memory_mutex);
    for (const auto& [id, pool] : pools_) {
      if (&pool != default_pool_ && pool.segments > 0) {
        add_row(table, id.first, id.second);
        for (const auto& stat : pool.reserved_bytes) {
          add_figures(table, stat);
        }
      }
    }
  }

  // Keep in step with `_Chunk` in api/memory_snapshots.py.
  void list_chunks(std::vector<int64_t>& table) {
    std::lock_guard lock(memory_mutex);
    for (const auto& [position, segment] : segments_) {
      for (Chunk* chunk = segment.first; chunk; chunk = chunk->next) {
        add_row(table, reinterpret_cast<size_t>(segment.memory.get()), segment.stream, segment.pool->id.first,
                segment.pool->id.second, segment.is_small, segment.is_expandable,
                reinterpret_cast<size_t>(chunk->data()), reserved_part(chunk), chunk->requested,
                chunk->state);
      }
    }
  }

 private:
  // No card's context is smaller. So, as on a GPU, the total memory can never be had.
  static constexpr size_t CONTEXT_SIZE = 2 << 20;
  static constexpr size_t KEPT_RESIDENT = 64 << 10;  // of a freed chunk, for the next torch.empty to find

  struct Route {
    Pool* pool;
    std::function<bool(c10::StreamId)> applies;
  };

  // Holds the mutex, and afterwards tells Python what happened meanwhile, if it keeps a history.
  class Lock {
   public:
    explicit Lock(CachingAllocator& allocator) : allocator_(allocator) { memory_mutex.lock(); }
    Lock(const Lock&) = delete;
    ~Lock() {
      if (C10_LIKELY(allocator_.events_.empty())) {
        memory_mutex.unlock();
      } else {
        allocator_.unlock_and_report();
      }
    }

   private:
    CachingAllocator& allocator_;
  };

  [[gnu::cold]] void unlock_and_report() {
    std::vector<int64_t> events = std::exchange(events_, {});
    memory_mutex.unlock();
    call_python_from_destructor("harness_simcuda::allocator_events", {std::move(events)});
  }

  // Allocating

  Chunk* take(size_t bytes) {
    TORCH_CHECK_WITH(OutOfMemoryError, bytes < (size_t{1} << 60),
                     "CUDA out of memory. Tried to allocate more than 1EB memory.");
    const size_t size = rounded(bytes);
    const c10::StreamId stream = this_thread.current_streams[index_];
    std::string refusal;
    {
      Lock lock(*this);
      if (C10_UNLIKELY(!pending_.empty()) && !capturing) {
        complete_pending_frees();
      }
      Chunk* chunk = find(pool_for(stream), stream, size);
      if (C10_UNLIKELY(!chunk) && !capturing) {
        release_cache({});
        stats_.num_alloc_retries++;
        chunk = find(pool_for(stream), stream, size);
      }
      if (C10_LIKELY(chunk)) {
        return hand_out(cut(chunk, size, bytes));
      }
      refusal = refuse(size, stream);
    }
    std::vector<int64_t> figures;
    add_row(figures, index_, segment_size_for(size), allowed(), free_bytes());
    call_python("harness_simcuda::out_of_memory", {std::move(figures)});
    TORCH_CHECK_WITH(OutOfMemoryError, false, refusal);
  }

  static size_t rounded(size_t bytes) {
    constexpr size_t smallest = c10::CachingAllocator::kMinBlockSize;
    if (bytes <= smallest) {
      return smallest;
    }
    size_t divisions = Config::roundup_power2_divisions(bytes);
    if (divisions > 1 && bytes > smallest * divisions) {
      return round_up(bytes, std::bit_floor(bytes) / divisions);
    }
    return round_up(bytes, smallest);
  }

  static bool is_small(size_t size) { return size <= c10::CachingAllocator::kSmallSize; }

  static size_t segment_size_for(size_t size) {
    if (is_small(size)) {
      return c10::CachingAllocator::kSmallBuffer;
    }
    if (size < c10::CachingAllocator::kMinLargeAlloc) {
      return Config::large_segment_size();
    }
    return round_up(size, c10::CachingAllocator::kRoundLarge);
  }

  Pool& pool_of(c10::MempoolId_t id) { return pools_.try_emplace(id, Pool{id}).first->second; }

  Pool& pool_for(c10::StreamId stream) {
    for (const Route& route : routes_) {
      if (route.applies(stream)) {
        return *route.pool;
      }
    }
    if (C10_UNLIKELY(!default_pool_)) {
      default_pool_ = &pool_of({});
    }
    return *default_pool_;
  }

  // The smallest free chunk that is large enough, or null.
  static Chunk* find_cached(Pool& pool, c10::StreamId stream, size_t size) {
    FreeChunks& chunks = pool.free[is_small(size)][slot_of(stream)];
    auto best = chunks.lower_bound(size);
    return best != chunks.end() && may_serve(*best, size) ? *best : nullptr;
  }

  // That, or a new segment's. Null if there is no room for one.
  Chunk* find(Pool& pool, c10::StreamId stream, size_t size) {
    Chunk* chunk = find_cached(pool, stream, size);
    if (!chunk) {
      chunk = add_segment(pool, stream, size);
    }
    if (chunk && C10_UNLIKELY(chunk->segment->is_expandable) && !reserve(chunk, size)) {
      return nullptr;
    }
    return chunk;
  }

  // `max_split_size_mb` keeps the largest chunks for requests of about their size.
  static bool may_serve(const Chunk* chunk, size_t size) {
    if (chunk->segment->is_small || chunk->segment->is_expandable) {
      return true;
    }
    if (size < Config::max_split_size()) {
      return chunk->size < Config::max_split_size();
    }
    return chunk->size < size + Config::max_non_split_rounding_size();
  }

  static bool should_split(const Chunk* chunk, size_t size) {
    if (chunk->segment->is_small || chunk->segment->is_expandable) {
      return chunk->size > size;
    }
    return size < Config::max_split_size() && !is_small(chunk->size - size);
  }

  // Takes a free chunk, or its first part, out of the cache.
  Chunk* cut(Chunk* chunk, size_t size, size_t requested) {
    const Segment& segment = *chunk->segment;
    const int64_t split_before = split_bytes(chunk);
    int64_t split_after = 0;
    if (should_split(chunk, size)) {
      chunk = chunk->split(size);
      split_after = split_bytes(chunk->next);
    } else {
      segment.free_chunks().erase(chunk->entry);
    }
    count(stats_.inactive_split, segment, (split_after > 0) - (split_before > 0));
    count(stats_.inactive_split_bytes, segment, split_after - split_before);
    resident_ -= chunk->resident;
    chunk->requested = requested;
    return chunk;
  }

  Chunk* hand_out(Chunk* chunk) {
    chunk->state = State::ALLOCATED;
    count_allocated(chunk, 1);
    count_active(chunk, 1);
    note(AllocatorEvent::ALLOC, chunk);
    return chunk;
  }

  [[gnu::cold]] std::string refuse(size_t size, c10::StreamId stream) {
    using c10::CachingAllocator::format_size;
    const size_t allocated = stats_.allocated_bytes[0].current;
    stats_.num_ooms++;
    note(AllocatorEvent::OOM, unreserved(), size, stream, {});
    c10::reportOutOfMemoryToProfiler(size, allocated, reserved(), Device(CUDA, index_));
    return c10::str("CUDA out of memory. Tried to allocate ", format_size(segment_size_for(size)), ". GPU ",
                    static_cast<int>(index_), " has a total capacity of ", format_size(device_capacity),
                    " of which ", format_size(unreserved()), " is free. ",
                    fraction < 1 ? format_size(allowed()) + " allowed; " : "", "Of the allocated memory ",
                    format_size(allocated), " is allocated by PyTorch, and ",
                    format_size(reserved() - allocated), " is reserved by PyTorch but unallocated. If ",
                    "reserved but unallocated memory is large try setting PYTORCH_CUDA_ALLOC_CONF=",
                    "expandable_segments:True to avoid fragmentation.\nLikely fix: use less, or raise ",
                    "`memory` under [tool.harness.backend.simcuda].");
  }

  // Freeing

  static void free(void* context) {
    auto* chunk = static_cast<Chunk*>(context);
    CachingAllocator& allocator = of(chunk->segment->device);
    Lock lock(allocator);
    if (chunk->state == State::LENT) {
      return allocator.put_back(chunk);
    }
    allocator.count_allocated(chunk, -1);
    allocator.note(AllocatorEvent::FREE_REQUESTED, chunk);
    if (C10_UNLIKELY(chunk->recorded_streams)) {
      chunk->state = State::PENDING_FREE;
      allocator.pending_.push_back(chunk);
    } else {
      allocator.complete_free(chunk);
    }
  }

  void complete_pending_frees() {
    for (Chunk* chunk : std::exchange(pending_, {})) {
      if (chunk->recorded_streams & sleeping_streams_) {
        awaiting_streams_.push_back(chunk);
      } else {
        complete_free(chunk);
      }
    }
  }

  void complete_free(Chunk* chunk) {
    count_active(chunk, -1);
    note(AllocatorEvent::FREE_COMPLETED, chunk);
    put_back(chunk);
  }

  // Returns a chunk to the cache, and merges it with its free neighbours.
  void put_back(Chunk* chunk) {
    const Segment& segment = *chunk->segment;
    chunk->state = State::FREE;
    chunk->recorded_streams = 0;
    chunk->resident = chunk->size;
    // A graph goes on using the memory of its pool after it has been freed.
    bool is_too_much = resident_ + chunk->size > MOST_RESIDENT_CACHE && segment.pool == default_pool_;
    if (is_too_much && chunk->size > KEPT_RESIDENT) {
      discard(chunk->data() + KEPT_RESIDENT, chunk->size - KEPT_RESIDENT);
      chunk->resident = KEPT_RESIDENT;
    }
    resident_ += chunk->resident;

    int64_t merged = 0;
    int64_t split_before = 0;
    for (Chunk* neighbour : {chunk->previous, chunk->next}) {
      if (neighbour && neighbour->state == State::FREE) {
        split_before += split_bytes(neighbour);
        if (merged++) {
          segment.free_chunks().erase(chunk->entry);
        }
        neighbour->absorb(std::exchange(chunk, neighbour));
      }
    }
    if (!merged) {
      chunk->entry = segment.free_chunks().insert(chunk).first;
    }
    if (!segment.is_expandable) {
      count(stats_.inactive_split, segment, chunk->is_split() - merged);
      count(stats_.inactive_split_bytes, segment, split_bytes(chunk) - split_before);
    }
  }

  // Segments

  size_t reserved() const { return stats_.reserved_bytes[0].current; }
  size_t allowed() const { return static_cast<size_t>(fraction * static_cast<double>(device_capacity)); }
  size_t unreserved() const {
    return device_capacity - std::min<size_t>(reserved() + CONTEXT_SIZE, device_capacity);
  }
  bool has_room_for(size_t bytes) const { return bytes <= unreserved() && reserved() + bytes <= allowed(); }

  Chunk* add_segment(Pool& pool, c10::StreamId stream, size_t wanted) {
    static size_t next_position = 1;
    collect_garbage();
    const bool is_expandable = Config::use_expandable_segments();
    size_t size = segment_size_for(wanted);
    size_t page_size = size;
    if (!has_room_for(size)) {
      return nullptr;
    }
    if (is_expandable) {
      page_size = is_small(wanted) ? size : Config::large_segment_size();
      size = round_up(device_capacity, page_size);
    }
    std::shared_ptr<char> memory = map_memory(size);
    if (!memory) {
      return nullptr;
    }
    const size_t position = std::exchange(next_position, next_position + size);
    Segment& segment = segments_[position];
    segment = {std::move(memory),
               position,
               index_,
               &pool,
               stream,
               is_small(wanted),
               is_expandable,
               page_size,
               std::vector<bool>(size / page_size)};
    pool.segments++;
    Chunk* chunk = segment.first = new Chunk{&segment, position, size};
    chunk->entry = segment.free_chunks().insert(chunk).first;
    if (!is_expandable) {
      set_reserved(segment, 0, true);
    }
    return chunk;
  }

  // Reserves the pages under the first bytes of a chunk, if there is room for them.
  bool reserve(const Chunk* chunk, size_t bytes) {
    Segment& segment = *chunk->segment;
    std::vector<size_t> missing;
    for (size_t page = chunk->offset() / segment.page_size;
         page * segment.page_size < chunk->offset() + bytes; page++) {
      if (!segment.is_reserved[page]) {
        missing.push_back(page);
      }
    }
    if (!missing.empty() && !has_room_for(missing.size() * segment.page_size)) {
      return false;
    }
    for (size_t page : missing) {
      set_reserved(segment, page, true);
    }
    return true;
  }

  void set_reserved(Segment& segment, size_t page, bool on) {
    const int64_t sign = on ? 1 : -1;
    const char* start = segment.memory.get() + page * segment.page_size;
    auto event = on ? AllocatorEvent::SEGMENT_MAP : AllocatorEvent::SEGMENT_UNMAP;
    if (!segment.is_expandable) {
      event = on ? AllocatorEvent::SEGMENT_ALLOC : AllocatorEvent::SEGMENT_FREE;
      count(stats_.segment, segment, sign);
      change(stats_.oversize_segments, segment.page_size >= Config::max_split_size() ? sign : 0);
    }
    segment.is_reserved[page] = on;
    count(stats_.reserved_bytes, segment, sign * segment.page_size);
    count(segment.pool->reserved_bytes, segment, sign * segment.page_size);
    (on ? stats_.num_device_alloc : stats_.num_device_free)++;
    note(event, reinterpret_cast<size_t>(start), segment.page_size, segment.stream, segment.pool->id);
    if (!on) {
      discard(start, segment.page_size);
    }
  }

  // Visits the pages that lie wholly in a chunk.
  template <class Visit>
  static void for_each_page(const Chunk* chunk, Visit visit) {
    const size_t page_size = chunk->segment->page_size;
    const size_t end = (chunk->offset() + chunk->size) / page_size;
    for (size_t page = round_up(chunk->offset(), page_size) / page_size; page < end; page++) {
      visit(page);
    }
  }

  static size_t reserved_part(const Chunk* chunk) {
    size_t bytes = chunk->size;
    for_each_page(chunk, [&](size_t page) {
      bytes -= chunk->segment->is_reserved[page] ? 0 : chunk->segment->page_size;
    });
    return bytes;
  }

  // Releases what no tensor uses, in the pools that have no user: in all of them, or in one.
  void release_cache(c10::MempoolId_t only) {
    stats_.num_sync_all_streams++;
    if (!capturing) {
      pending_.splice(pending_.end(), awaiting_streams_);
      for (Chunk* chunk : std::exchange(pending_, {})) {
        complete_free(chunk);
      }
    }
    for (auto entry = segments_.begin(); entry != segments_.end();) {
      Segment& segment = entry->second;
      bool is_chosen = segment.pool->users == 0 && (only == c10::MempoolId_t{} || only == segment.pool->id);
      entry = is_chosen && release(segment) ? segments_.erase(entry) : std::next(entry);
    }
    std::erase_if(pools_, [&](const auto& entry) {
      return &entry.second != default_pool_ && entry.second.users == 0 && entry.second.segments == 0;
    });
  }

  // `garbage_collection_threshold` releases large segments early: here the oldest, and not the longest idle.
  void collect_garbage() {
    const double threshold = Config::garbage_collection_threshold();
    if (threshold == 0 || fraction == 1 || capturing) {
      return;
    }
    for (auto entry = segments_.begin(); entry != segments_.end() && reserved() > threshold * allowed();) {
      Segment& segment = entry->second;
      bool is_chosen = segment.pool == default_pool_ && !segment.is_small && !segment.is_expandable;
      entry = is_chosen && release(segment) ? segments_.erase(entry) : std::next(entry);
    }
  }

  // Releases the free pages of a segment. Returns whether nothing is left of it.
  bool release(Segment& segment) {
    for (Chunk* chunk = segment.first; chunk; chunk = chunk->next) {
      for_each_page(chunk, [&](size_t page) {
        if (chunk->state == State::FREE && segment.is_reserved[page]) {
          set_reserved(segment, page, false);
          resident_ -= std::exchange(chunk->resident, 0);
        }
      });
    }
    if (segment.first->state != State::FREE || segment.first->is_split()) {
      return false;
    }
    segment.free_chunks().erase(segment.first->entry);
    delete segment.first;
    segment.pool->segments--;
    return true;
  }

  // Counting

  static void change(c10::CachingAllocator::Stat& stat, int64_t amount) {
    if (amount > 0) {
      stat.increase(amount);
    } else {
      stat.decrease(-amount);
    }
  }

  static void count(c10::CachingAllocator::StatArray& stats, const Segment& segment, int64_t amount) {
    using c10::CachingAllocator::StatType;
    change(stats[static_cast<size_t>(StatType::AGGREGATE)], amount);
    change(stats[static_cast<size_t>(segment.is_small ? StatType::SMALL_POOL : StatType::LARGE_POOL)],
           amount);
  }

  // What a free chunk adds to `inactive_split_bytes`.
  static int64_t split_bytes(const Chunk* chunk) {
    return chunk->is_split() && !chunk->segment->is_expandable ? chunk->size : 0;
  }

  void count_allocated(const Chunk* chunk, int64_t sign) {
    count(stats_.allocation, *chunk->segment, sign);
    count(stats_.allocated_bytes, *chunk->segment, sign * chunk->size);
    if (!chunk->segment->is_small && chunk->size >= Config::max_split_size()) {
      change(stats_.oversize_allocations, sign);
    }
    c10::reportMemoryUsageToProfiler(chunk->data(), sign * chunk->size, stats_.allocated_bytes[0].current,
                                     reserved(), Device(CUDA, index_));
  }

  void count_active(const Chunk* chunk, int64_t sign) {
    count(stats_.active, *chunk->segment, sign);
    count(stats_.active_bytes, *chunk->segment, sign * chunk->size);
    count(stats_.requested_bytes, *chunk->segment, sign * chunk->requested);
  }

  template <class Visit>
  void for_each_stat(Visit visit) {
    for (auto* stats : {&stats_.allocation, &stats_.segment, &stats_.active, &stats_.inactive_split,
                        &stats_.allocated_bytes, &stats_.reserved_bytes, &stats_.active_bytes,
                        &stats_.inactive_split_bytes, &stats_.requested_bytes}) {
      std::for_each(stats->begin(), stats->end(), visit);
    }
    for (auto& [id, pool] : pools_) {
      std::for_each(pool.reserved_bytes.begin(), pool.reserved_bytes.end(), visit);
    }
    visit(stats_.oversize_allocations);
    visit(stats_.oversize_segments);
  }

  // Keep in step with `_Event` in api/memory_snapshots.py.
  void note(AllocatorEvent event, size_t address, size_t size, c10::StreamId stream, c10::MempoolId_t pool) {
    if (C10_UNLIKELY(reports_allocator_events.load(std::memory_order_relaxed))) {
      add_row(events_, event, index_, address, size, stream, pool.first, pool.second);
    }
  }
  void note(AllocatorEvent event, const Chunk* chunk) {
    const Segment& segment = *chunk->segment;
    note(event, reinterpret_cast<size_t>(chunk->data()), chunk->requested, segment.stream, segment.pool->id);
  }

  DeviceIndex index_ = 0;
  Stats stats_;
  std::map<c10::MempoolId_t, Pool> pools_;
  Pool* default_pool_ = nullptr;
  std::list<Route> routes_;
  std::map<size_t, Segment> segments_;  // by position
  size_t resident_ = 0;                 // of all the free chunks
  // Freed chunks that other streams were recorded on: before the next allocation, and after it if one sleeps.
  std::list<Chunk*> pending_;
  std::list<Chunk*> awaiting_streams_;
  StreamSet sleeping_streams_ = 0;
  std::vector<int64_t> events_;
};

}  // namespace simcuda
