// Cuda tensors over host memory.
//
// Kernels never compute on a cuda tensor. They compute on its twin, a CPU tensor over the same bytes.
// A cuda storage's DataPtr owns a Block, and the Block owns the one CPU storage that all its twins use.
// It must be one, because torch finds overlapping operands by comparing storages. That storage owns the
// device's memory, so the memory stays allocated for as long as a twin lives.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/COW.h>

#include <cstring>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "clock.h"
#include "placement.h"
#include "python.h"

namespace simcuda {

using c10::Storage;
using c10::StorageImpl;
using c10::TensorImpl;

// The storages that have been freed since Python last asked, if two streams may have used them.
inline auto& freed_storages = *new std::deque<History>;

class Block {
 public:
  Block(Storage host, DeviceIndex index) : host(std::move(host)), index(index) {}
  Block(const Block&) = delete;
  ~Block() {
    constexpr size_t most_freed = 4096;
    Chunk* own = chunk();
    if (own && C10_UNLIKELY(marks.identity || own->segment->stream) && host.use_count() == 1) {
      History last = history();
      std::lock_guard lock(memory_mutex);
      freed_storages.push_back(last);
      if (freed_storages.size() > most_freed) {
        freed_storages.pop_front();
      }
    }
  }
  static void destroy(void* block) { delete static_cast<Block*>(block); }

  // Null if the memory is not the caching allocator's.
  Chunk* chunk() const { return CachingAllocator::chunk_of(host.data_ptr()); }

  History history() {
    static std::atomic<int64_t> last_identity{0};
    if (marks.identity == 0) {
      marks.identity = ++last_identity;
    }
    auto copy = [](const LastUse& use) {
      return History::Use{use.tick, use.op, use.line, use.offset, use.size};
    };
    History history{marks.identity,
                    {copy(marks.writes[0]), copy(marks.writes[1])},
                    {copy(marks.reads[0]), copy(marks.reads[1])}};
    if (Chunk* own = chunk()) {
      std::lock_guard lock(memory_mutex);
      history.position = own->position;
      history.size = own->size;
      history.device = index;
      history.stream = slot_of(own->segment->stream);
      history.recorded_streams = own->recorded_streams;
    }
    return history;
  }

  Storage host;
  const DeviceIndex index;
  Marks marks;
  Storage reservation;  // keeps the chunk allocated when the bytes have moved to memory that processes share
};

inline c10::DataPtr pointer_over(Storage host, DeviceIndex index) {
  void* data = host.mutable_data();
  return {data, new Block(std::move(host), index), Block::destroy, Device(CUDA, index)};
}

inline c10::DataPtr allocate_on(DeviceIndex index, size_t bytes) {
  if (bytes > 0) {
    note_allocation();
  }
  return pointer_over(Storage(Storage::use_byte_size_t(), bytes, &CachingAllocator::of(index), true), index);
}

// A cuda storage over a CPU one, whose memory stays where it is.
inline Storage wrap(Storage host, DeviceIndex index) {
  size_t bytes = host.nbytes();
  if (bytes > 0) {
    note_allocation();
  }
  c10::DataPtr pointer = pointer_over(std::move(host), index);
  return Storage(Storage::use_byte_size_t(), bytes, std::move(pointer), c10::GetAllocator(CUDA), true);
}

// A CPU storage over memory that belongs to something else. `place` leaves it alone.
inline Storage foreign_storage(c10::DataPtr memory, size_t bytes, DeviceIndex index) {
  return Storage(Storage::use_byte_size_t(), bytes, std::move(memory), &CachingAllocator::of(index),
                 /*resizable=*/bytes == 0);
}

// A cuda storage that takes over the CPU storage of a kernel's result.
inline Storage storage_over(Storage host, DeviceIndex index) {
  if (MemoryScope::only_allocates()) {
    const at::Context& context = at::globalContext();
    place(host, index, context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory());
  } else if (MemoryScope::temporaries && !is_uncounted) {
    Storage storage = wrap(std::move(host), index);
    MemoryScope::temporaries->push_back(storage.getWeakStorageImpl());
    return storage;
  } else {
    place(host, index, true);
  }
  return wrap(std::move(host), index);
}

inline void place_temporaries() {
  if (!MemoryScope::temporaries || is_uncounted) {
    return;
  }
  for (const WeakStorage& temporary : std::exchange(*MemoryScope::temporaries, {})) {
    c10::intrusive_ptr<StorageImpl> storage = temporary.lock();
    if (Block* block = storage ? storage->data_ptr().cast_context<Block>(Block::destroy) : nullptr) {
      place(block->host, block->index, true);
      storage->mutable_data_ptr().release_context();
      storage->set_data_ptr_noswap(
          {block->host.mutable_data(), block, Block::destroy, Device(CUDA, block->index)});
    }
  }
}

// torch's copy-on-write takes only a DataPtr whose context is its data. So while a storage may be shared in
// that way, its own DataPtr waits here.
class SharedBlocks {
 public:
  static void prepare_for_lazy_clone(StorageImpl* storage) {
    if (!storage->data_ptr().cast_context<Block>(Block::destroy)) {
      return;
    }
    place_temporaries();
    c10::DataPtr own = std::move(storage->mutable_data_ptr());
    void* data = own.get();
    storage->set_data_ptr_noswap(c10::DataPtr(data, data, release, own.device()));
    if (data) {
      std::lock_guard lock(memory_mutex);
      pointers().emplace(data, std::move(own));
    }
  }

  // The Block that a lazy clone shares, if the storage is one.
  static Block* find(const StorageImpl* storage) {
    std::lock_guard lock(memory_mutex);
    auto found = pointers().find(const_cast<void*>(storage->data()));
    return found == pointers().end() ? nullptr : found->second.cast_context<Block>(Block::destroy);
  }

  // Gives the last of the storages that shared some memory its Block back.
  static void restore(StorageImpl* storage) {
    if (storage->data_ptr().get_deleter() == release && storage->data_ptr()) {
      void* data = storage->mutable_data_ptr().release_context();
      storage->set_data_ptr_noswap(take(data));
    }
  }

 private:
  static c10::DataPtr take(void* data) {
    std::lock_guard lock(memory_mutex);
    return std::move(pointers().extract(data).mapped());
  }
  static void release(void* data) { take(data); }

  // Never destroyed, because tensors are still freed while the process exits.
  static std::unordered_multimap<void*, c10::DataPtr>& pointers() {
    static auto* pointers = new std::unordered_multimap<void*, c10::DataPtr>;
    return *pointers;
  }
};

// Gives a Block to a storage that torch made itself, as slicing a storage and DLPack do.
inline Block* adopt(StorageImpl* storage) {
  static std::mutex adopting;
  if (c10::impl::cow::is_cow_data_ptr(storage->data_ptr()) && MemoryScope::only_reads()) {
    if (Block* shared = SharedBlocks::find(storage)) {
      return shared;
    }
  }
  storage->mutable_data_ptr();  // a lazy clone gets memory of its own
  std::lock_guard<std::mutex> lock(adopting);
  SharedBlocks::restore(storage);
  if (auto* block = storage->data_ptr().cast_context<Block>(Block::destroy)) {
    return block;
  }
  size_t bytes = storage->nbytes();
  if (storage->device_type() != CUDA || (bytes && !storage->data())) {
    return nullptr;
  }
  DeviceIndex index = resolve(storage->device().index());
  c10::DataPtr memory = std::move(storage->mutable_data_ptr());
  memory.unsafe_set_device(at::kCPU);
  storage->set_data_ptr_noswap(pointer_over(foreign_storage(std::move(memory), bytes, index), index));
  return storage->data_ptr().cast_context<Block>(Block::destroy);
}

// Null for a storage that is not on cuda, or has no data.
inline Block* block_of(StorageImpl* storage) {
  auto* block = storage->data_ptr().cast_context<Block>(Block::destroy);
  return C10_LIKELY(block) ? block : adopt(storage);
}

inline Block* block_of(const TensorImpl* tensor) {
  return tensor->has_storage() ? block_of(tensor->unsafe_storage().unsafeGetStorageImpl()) : nullptr;
}

// Follows a host storage that a kernel has reallocated. The StorageImpl stays, so every view follows too.
inline void repoint(StorageImpl* storage) {
  Block* block = block_of(storage);
  if (block->host.data() != storage->data() || block->host.nbytes() != storage->nbytes()) {
    storage->set_nbytes(block->host.nbytes());
    storage->set_data_ptr_noswap(pointer_over(block->host, block->index));
  }
}

inline void resize(StorageImpl* storage, size_t bytes) {
  TORCH_CHECK(storage->resizable(), "Trying to resize storage that is not resizable");
  c10::DataPtr memory = allocate_on(resolve(storage->device().index()), bytes);
  size_t kept = std::min(bytes, storage->nbytes());
  if (kept && storage->data()) {
    std::memcpy(memory.get(), storage->data(), kept);
  }
  storage->set_data_ptr_noswap(std::move(memory));
  storage->set_nbytes(bytes);
}

// A tensor that is laid out as `model` is, over another storage.
inline at::Tensor laid_out_like(const TensorImpl* model, Storage storage, c10::DispatchKey key) {
  if (C10_UNLIKELY(model->is_nested())) {
    c10::impl::ExcludeDispatchKeyGuard no_modes(c10::DispatchKey::Python);
    auto copy = model->shallow_copy_and_detach(c10::VariableVersion(0), true);
    Device device = storage.device();
    copy->set_storage_keep_dtype(std::move(storage));
    copy->_change_backend_component_keys(device);
    return at::Tensor(std::move(copy));
  }
  auto made =
      at::detail::make_tensor<TensorImpl>(std::move(storage), c10::DispatchKeySet(key), model->dtype());
  TensorImpl* impl = made.unsafeGetTensorImpl();
  impl->set_sizes_and_strides(model->sizes(), model->strides(), model->storage_offset());
  if (model->is_conj()) {
    impl->_set_conj(true);
  }
  if (model->is_neg()) {
    impl->_set_neg(true);
  }
  return made;
}

inline at::Tensor twin_of(const TensorImpl* tensor) {
  Block* block = block_of(tensor);
  TORCH_CHECK(block || !tensor->has_storage() || tensor->is_cuda(),
              "Expected all tensors to be on the same device, but found at least two devices, cuda and ",
              tensor->device(), "!");
  TORCH_CHECK(block, "Cannot compute with a cuda tensor that has no data");
  return laid_out_like(tensor, block->host, c10::DispatchKey::CPU);
}

// Repeats on a cuda tensor what a kernel did to its twin's shape and memory.
inline void follow(TensorImpl* tensor, const TensorImpl* twin) {
  Block* block = block_of(tensor);
  if (block && block->host.is_alias_of(twin->storage())) {
    repoint(tensor->storage().unsafeGetStorageImpl());
  } else {
    Storage host = twin->storage();
    place_temporaries();  // of which this may be one
    place(host, tensor->device().index(), true);
    tensor->set_storage_keep_dtype(wrap(std::move(host), tensor->device().index()));
  }
  if (tensor->sizes() != twin->sizes() || tensor->strides() != twin->strides() ||
      tensor->storage_offset() != twin->storage_offset()) {
    tensor->set_sizes_and_strides(twin->sizes(), twin->strides(), twin->storage_offset());
  }
  if (tensor->is_conj() != twin->is_conj()) {
    tensor->_set_conj(twin->is_conj());
  }
  if (tensor->is_neg() != twin->is_neg()) {
    tensor->_set_neg(twin->is_neg());
  }
}

}  // namespace simcuda
