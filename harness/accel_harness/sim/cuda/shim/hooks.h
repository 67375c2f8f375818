// at::CUDAHooksInterface: what the rest of torch asks about CUDA without linking to it.
#pragma once

#include <ATen/detail/CUDAHooksInterface.h>

#include "allocators.h"
#include "generator.h"
#include "python.h"

namespace simcuda {

class Hooks final : public at::CUDAHooksInterface {
 public:
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count > 0; }
  bool hasCUDA() const override { return device_count > 0; }
  bool hasCuSOLVER() const override { return true; }
  bool hasMAGMA() const override { return true; }
  bool hasCuBLASLt() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  std::string showConfig() const override { return "  - Simulated CUDA, with no GPU\n"; }

  int getNumGPUs() const override { return device_count; }
  DeviceIndex deviceCount() const override { return device_count; }
  DeviceIndex current_device() const override { return this_thread.current_device; }
  DeviceIndex getCurrentDevice() const override { return this_thread.current_device; }
  Device getDeviceFromPtr(void*) const override { return Device(CUDA, this_thread.current_device); }
  void deviceSynchronize(DeviceIndex index) const override {
    notify(SyncEvent::DEVICE_SYNCHRONIZED, resolve(index));
  }

  const at::Generator& getDefaultGenerator(DeviceIndex index) const override {
    return default_generator(resolve(index));
  }
  at::Generator getNewGenerator(DeviceIndex index) const override { return Generator::make(index); }

  c10::Allocator* getCUDADeviceAllocator() const override { return c10::GetAllocator(CUDA); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return at::getHostAllocator(CUDA); }
  bool isPinnedPtr(const void* pointer) const override { return PinnedMemory::instance().holds(pointer); }

  // No FFT is planned, so the cache of plans stays empty.
  int64_t cuFFTGetPlanCacheMaxSize(DeviceIndex) const override { return most_fft_plans_; }
  void cuFFTSetPlanCacheMaxSize(DeviceIndex, int64_t size) const override { most_fft_plans_ = size; }
  int64_t cuFFTGetPlanCacheSize(DeviceIndex) const override { return 0; }
  void cuFFTClearPlanCache(DeviceIndex) const override {}

  // torch makes its one hooks object while it is imported, and keeps the address. So that is reused.
  static void install() { new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks; }

 private:
  static inline std::atomic<int64_t> most_fft_plans_{4096};
};
static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface), "Hooks must fit where torch's own object is");

}  // namespace simcuda
