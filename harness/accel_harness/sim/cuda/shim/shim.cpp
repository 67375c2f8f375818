// What libtorch_cuda registers for the device type CUDA, without the GPU.
//
// Each header implements one of torch's interfaces. They are compiled as one unit, because reading torch's
// headers takes most of the time. Python calls the `extern "C"` entry points through ctypes.
// Python passes a tensor or a storage as the address in its `_cdata`.
#include <pthread.h>

#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "allocators.h"
#include "attention.h"
#include "distributions.h"
#include "guard.h"
#include "hooks.h"
#include "kernel_api.h"
#include "memory_api.h"
#include "overwritten_outputs.h"
#include "profiler.h"

namespace simcuda {
namespace {

constexpr uint8_t HIGHEST_PRIORITY = 255;

// DistributedDataParallel insists that its device type has a timer. The CPU's will do.
void register_timer() {
  auto make_timer = [](Device) { return c10d::TimerRegistry()->Create(at::kCPU, Device(at::kCPU)); };
  c10d::TimerRegistry()->Register(CUDA, make_timer, c10::REGISTRY_PREFERRED);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// The process

void simcuda_install() {
  guarded([] {
    c10::impl::registerDeviceGuard(CUDA, new Guard);
    c10::SetAllocator(CUDA, new DeviceMemory, HIGHEST_PRIORITY);
    c10::SetCPUAllocator(new HostMemory(c10::GetCPUAllocator()), HIGHEST_PRIORITY);
    at::setHostAllocator(CUDA, &PinnedMemory::instance(), HIGHEST_PRIORITY);
    auto unlock = [] { memory_mutex.unlock(); };
    pthread_atfork([] { memory_mutex.lock(); }, unlock, unlock);
    torch::profiler::impl::registerCUDAMethods(new Profiler);
    register_timer();
    let_other_ops_fall_through();
    Hooks::install();
  });
}

void simcuda_watch_for_forks() {
  guarded([] { torch::utils::register_fork_handler_for_device_init(CUDA); });
}

bool simcuda_is_in_bad_fork() {
  return guarded([] { return torch::utils::is_device_in_bad_fork(CUDA); });
}

// Devices, streams and generators

void simcuda_set_device_count(int count) { device_count = std::clamp(count, 0, MAX_DEVICES - 1); }

int simcuda_resolve(int index) {
  return guarded([&] { return static_cast<int>(resolve(index)); });
}

bool simcuda_is_on_side_stream() { return this_thread.side_streams > 0; }

PyObject* simcuda_default_generator(int index) {
  return guarded([&] { return THPGenerator_initDefaultGenerator(default_generator(resolve(index))); });
}

// Twins

PyObject* simcuda_twin_of(TensorImpl* tensor) {
  return guarded([&] { return THPVariable_Wrap(twin_of(tensor)); });
}

PyObject* simcuda_lift(TensorImpl* twin, int index) {
  return guarded([&] {
    Storage storage = storage_over(twin->storage(), resolve(index));
    return THPVariable_Wrap(laid_out_like(twin, std::move(storage), DispatchKey::CUDA));
  });
}

void simcuda_follow(TensorImpl* tensor, TensorImpl* twin) {
  guarded([&] { follow(tensor, twin); });
}

PyObject* simcuda_storage_over(StorageImpl* host, int index) {
  return guarded([&] {
    return THPStorage_Wrap(storage_over(c10::intrusive_ptr<StorageImpl>::reclaim_copy(host), resolve(index)));
  });
}

PyObject* simcuda_host_storage(StorageImpl* storage) {
  return guarded([&] {
    Block* block = block_of(storage);
    TORCH_CHECK(block, "Cannot use a cuda storage that has no data");
    return THPStorage_Wrap(block->host);
  });
}

void simcuda_resize_storage(StorageImpl* storage, int64_t bytes) {
  guarded([&] {
    TORCH_CHECK(bytes >= 0, "Cannot resize a storage to ", bytes, " bytes");
    resize(storage, static_cast<size_t>(bytes));
  });
}

void simcuda_prepare_for_lazy_clone(StorageImpl* storage) {
  guarded([&] { SharedBlocks::prepare_for_lazy_clone(storage); });
}

// History

// Returns the tick that has just ended.
int64_t simcuda_advance_clock() { return current_tick++; }

int64_t simcuda_host_waited_at(int index) {
  return guarded([&] { return host_waited_at[resolve(index)].load(); });
}

void simcuda_report_waits(bool on) { reports_waits = on; }

// Adds to the number of lines that may be noted, up to a most.
void simcuda_allow_lines(int64_t more, int64_t most) { lines_allowed = std::min(lines_allowed + more, most); }

// Leaves the history as it is if the tensor has no data.
void simcuda_read_history(TensorImpl* tensor, History* history) {
  guarded([&] {
    if (Block* block = block_of(tensor)) {
      *history = block->history();
    }
  });
}

// Takes the oldest of the freed storages' histories. Returns whether there was one.
bool simcuda_take_freed(History* history) {
  std::lock_guard lock(memory_mutex);
  if (freed_storages.empty()) {
    return false;
  }
  *history = freed_storages.front();
  freed_storages.pop_front();
  return true;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace simcuda
