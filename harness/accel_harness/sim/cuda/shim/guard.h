// c10::impl::DeviceGuardImplInterface: the current device, streams and events.
//
// Every op has finished when it returns, so nothing here waits. Python is told of each wait instead.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>
#include <utility>

#include "device_threads.h"
#include "devices.h"
#include "python.h"

namespace simcuda {

class Guard final : public c10::impl::DeviceGuardImplInterface {
  using Stream = c10::Stream;

 public:
  c10::DeviceType type() const override { return CUDA; }
  DeviceIndex deviceCount() const noexcept override { return device_count; }
  c10::DeviceCapability getDeviceCapability(Device) const override { return {}; }

  Device getDevice() const override { return Device(CUDA, this_thread.current_device); }
  void setDevice(Device device) const override {
    this_thread.current_device = resolve(device.index());
    prepare_device_thread();  // autograd sets the device before each node
  }
  Device exchangeDevice(Device device) const override {
    Device previous = getDevice();
    setDevice(device);
    return previous;
  }
  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index()) {
      this_thread.current_device = device.index();
    }
  }
  void synchronizeDevice(const DeviceIndex index) const override {
    notify(SyncEvent::DEVICE_SYNCHRONIZED, resolve(index));
  }

  Stream getStream(Device device) const override {
    DeviceIndex index = resolve(device.index());
    return stream_on(index, this_thread.current_streams[index]);
  }
  Stream getDefaultStream(Device device) const override { return stream_on(resolve(device.index()), 0); }
  Stream getNewStream(Device device, int /*priority*/) const override {
    Stream stream = stream_on(resolve(device.index()), ++last_stream_);
    notify(SyncEvent::STREAM_CREATED, stream.device_index(), stream.id());
    return stream;
  }
  Stream getStreamFromGlobalPool(Device device, bool /*high_priority*/) const override {
    return getNewStream(device, 0);
  }
  Stream exchangeStream(Stream stream) const override {
    DeviceIndex index = resolve(stream.device_index());
    c10::StreamId previous = std::exchange(this_thread.current_streams[index], stream.id());
    this_thread.side_streams += (stream.id() != 0) - (previous != 0);
    return stream_on(index, previous);
  }
  void* getStreamNativeHandle(const Stream stream) const override {
    return reinterpret_cast<void*>(stream.id());
  }
  bool queryStream(const Stream& stream) const override {
    notify(SyncEvent::STREAM_QUERIED, stream.device_index(), stream.id());
    return true;
  }
  void synchronizeStream(const Stream& stream) const override {
    notify(SyncEvent::STREAM_SYNCHRONIZED, stream.device_index(), stream.id());
  }
  // Autograd and futures call this for a tensor that crosses streams.
  void recordDataPtrOnStream(const c10::DataPtr& pointer, const Stream& stream) const override {
    c10::getDeviceAllocator(CUDA)->recordStream(pointer, stream);
  }
  // Not marked as an override, because the oldest supported torch does not declare it.
  bool isStreamCapturing(const Stream& stream) const { return is_capturing(stream.id()); }

  void record(void** handle, const Stream& stream, const DeviceIndex, const c10::EventFlag) const override {
    if (*handle == nullptr) {
      *handle = new Event{++last_event_, {}, {}};
    }
    auto* event = static_cast<Event*>(*handle);
    event->device = stream.device_index();
    event->recorded_at = std::chrono::steady_clock::now();
    notify(SyncEvent::EVENT_RECORDED, stream.device_index(), stream.id(), event->id);
  }
  void block(void* handle, const Stream& stream) const override {
    if (auto* event = static_cast<Event*>(handle)) {
      notify(SyncEvent::EVENT_AWAITED, stream.device_index(), stream.id(), event->id);
    }
  }
  bool queryEvent(void* handle) const override {
    if (auto* event = static_cast<Event*>(handle)) {
      notify(SyncEvent::EVENT_QUERIED, event->device, 0, event->id);
    }
    return true;
  }
  void synchronizeEvent(void* handle) const override {
    if (auto* event = static_cast<Event*>(handle)) {
      notify(SyncEvent::EVENT_SYNCHRONIZED, event->device, 0, event->id);
    }
  }
  double elapsedTime(void* start, void* end, const DeviceIndex) const override {
    TORCH_CHECK_VALUE(start && end, "Both events must be recorded before calculating elapsed time.");
    auto elapsed = static_cast<Event*>(end)->recorded_at - static_cast<Event*>(start)->recorded_at;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }
  void destroyEvent(void* handle, const DeviceIndex) const noexcept override {
    delete static_cast<Event*>(handle);
  }

 private:
  struct Event {
    int64_t id;
    DeviceIndex device;
    std::chrono::steady_clock::time_point recorded_at;
  };

  static Stream stream_on(DeviceIndex index, c10::StreamId id) {
    return Stream(Stream::UNSAFE, Device(CUDA, index), id);
  }

  mutable std::atomic<c10::StreamId> last_stream_{0};
  mutable std::atomic<int64_t> last_event_{0};
};

}  // namespace simcuda
