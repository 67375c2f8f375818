// The pieces of a device's memory: pools hold segments, and a segment is cut into chunks.
// A chunk is what torch calls a block; here that word is taken by twins.h.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Stream.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <set>
#include <tuple>
#include <vector>

namespace simcuda {

// torch hands out a device's side streams in turn, from 32. Keep in step with `pooled` in races/ordering.py.
constexpr int STREAM_SLOTS = 33;
inline int slot_of(c10::StreamId stream) {
  return stream == 0 ? 0 : static_cast<int>(static_cast<uint64_t>(stream - 1) % (STREAM_SLOTS - 1)) + 1;
}
using StreamSet = uint64_t;  // with a bit for each slot

inline size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// Gives the host back the RAM of the whole pages in a range. They then read as zeros.
inline void discard(const char* start, size_t bytes) {
  static const size_t page = sysconf(_SC_PAGESIZE);
  size_t first = round_up(reinterpret_cast<size_t>(start), page);
  size_t end = (reinterpret_cast<size_t>(start) + bytes) / page * page;
  if (first < end) {
    madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
  }
}

// Host memory that costs nothing until it is touched. Null if the host refuses.
inline std::shared_ptr<char> map_memory(size_t bytes) {
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    return nullptr;
  }
  return {static_cast<char*>(start), [bytes](char* mapped) { munmap(mapped, bytes); }};
}

struct Chunk;
struct SmallestFirst {
  using is_transparent = void;
  bool operator()(const Chunk* left, const Chunk* right) const;
  bool operator()(const Chunk* chunk, size_t size) const;
};
using FreeChunks = std::set<Chunk*, SmallestFirst>;

struct Pool {
  c10::MempoolId_t id;
  int users = 0;  // a private pool's memory can be released only when it has none
  int segments = 0;
  c10::CachingAllocator::StatArray reserved_bytes = {};
  FreeChunks free[2][STREAM_SLOTS] = {};  // of large segments and of small ones
};

// What one cudaMalloc gives. An expandable one is a range of addresses, reserved a page at a time.
struct Segment {
  std::shared_ptr<char> memory;  // shared with the storages that borrow from it
  size_t position;               // like an address, but unique among all segments that there have been
  c10::DeviceIndex device;
  Pool* pool;
  c10::StreamId stream;  // the one that it was made for. All that have the same slot use it.
  bool is_small;
  bool is_expandable;
  size_t page_size;  // the whole size, unless it is expandable
  std::vector<bool> is_reserved;
  Chunk* first = nullptr;

  FreeChunks& free_chunks() const { return pool->free[is_small][slot_of(stream)]; }
};

struct Chunk {
  // Keep in step with `_STATES` in api/memory_snapshots.py.
  enum class State { FREE, ALLOCATED, PENDING_FREE, LENT };

  Segment* segment;
  size_t position;
  size_t size;
  Chunk* previous = nullptr;
  Chunk* next = nullptr;
  State state = State::FREE;
  size_t requested = 0;
  StreamSet recorded_streams = 0;
  size_t resident = 0;              // while it is free: about how much of it is in the host's RAM
  FreeChunks::iterator entry = {};  // while it is free

  size_t offset() const { return position - segment->position; }
  char* data() const { return segment->memory.get() + offset(); }
  bool is_split() const { return previous || next; }

  // Moves a free chunk to its place in the order, after its size has changed. Mostly it is there already.
  void reorder() {
    FreeChunks& chunks = segment->free_chunks();
    auto before = chunks.key_comp();
    bool is_in_place = (entry == chunks.begin() || before(*std::prev(entry), this)) &&
                       (this == *chunks.rbegin() || before(this, *std::next(entry)));
    if (!is_in_place) {
      entry = chunks.insert(chunks.extract(entry)).position;
    }
  }

  // Takes the first bytes of a free chunk, which keeps the rest.
  Chunk* split(size_t bytes) {
    auto* front = new Chunk{segment, position, bytes, previous, this};
    (previous ? previous->next : segment->first) = front;
    previous = front;
    position += bytes;
    size -= bytes;
    front->resident = std::min(resident, bytes);
    resident -= front->resident;
    reorder();
    return front;
  }

  // Makes a free chunk take in a neighbour, which is in no set.
  void absorb(Chunk* other) {
    (other->previous ? other->previous->next : segment->first) = other->next;
    if (other->next) {
      other->next->previous = other->previous;
    }
    position = std::min(position, other->position);
    size += other->size;
    resident += other->resident;
    delete other;
    reorder();
  }
};

inline bool SmallestFirst::operator()(const Chunk* left, const Chunk* right) const {
  return std::tie(left->size, left->position) < std::tie(right->size, right->position);
}
inline bool SmallestFirst::operator()(const Chunk* chunk, size_t size) const { return chunk->size < size; }

}  // namespace simcuda
