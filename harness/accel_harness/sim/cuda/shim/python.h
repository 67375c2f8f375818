// The border with Python, in both directions.
//
// Python's own headers are not used, because many machines lack them. Python calls in through ctypes,
// and the shim calls out through a few ops that Python defines, so that torch takes the GIL and carries
// exceptions across.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/python_stub.h>

#include <atomic>
#include <cstdio>
#include <exception>

extern "C" {
int Py_IsInitialized();
int PyGILState_Ensure();
void PyGILState_Release(int);
void PyErr_Fetch(PyObject**, PyObject**, PyObject**);
void PyErr_Restore(PyObject*, PyObject*, PyObject*);
}

// These are in libtorch_python, whose headers need Python's.
PyObject* THPVariable_Wrap(const at::TensorBase&);
PyObject* THPStorage_Wrap(c10::Storage);
PyObject* THPGenerator_initDefaultGenerator(const at::Generator&);
namespace torch {
void translate_exception_to_python(const std::exception_ptr&);
namespace utils {
bool is_device_in_bad_fork(c10::DeviceType);
void register_fork_handler_for_device_init(c10::DeviceType);
}  // namespace utils
}  // namespace torch

namespace simcuda {

// Runs the body of an entry point. An exception becomes Python's pending one, which ctypes raises.
template <class Body>
auto guarded(Body body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    torch::translate_exception_to_python(std::current_exception());
    return decltype(body())();
  }
}

inline c10::Stack call_python(const char* op_name, c10::Stack arguments) {
  auto op = c10::Dispatcher::singleton().findSchemaOrThrow(op_name, "");
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &arguments);
  return arguments;  // which the results have replaced
}

// A destructor may run while Python has an exception pending, and can raise none of its own.
inline void call_python_from_destructor(const char* op_name, c10::Stack arguments) {
  if (!Py_IsInitialized()) {
    return;
  }
  int gil = PyGILState_Ensure();
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  try {
    call_python(op_name, std::move(arguments));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Exception ignored in %s: %s\n", op_name, error.what());
  }
  PyErr_Restore(type, value, traceback);
  PyGILState_Release(gil);
}

// Has Python make its kernel for an op, and send the op's plan. See kernel.h.
inline void ask_to_prepare(const c10::OperatorHandle& op) {
  call_python("harness_simcuda::prepare", {c10::toString(op.operator_name())});
}

// Tells Python of the process's first allocation on a device. A child that is forked later cannot make one.
inline void note_allocation() {
  static std::atomic<bool> noted{false};
  if (C10_UNLIKELY(!noted.load(std::memory_order_relaxed)) && !noted.exchange(true) && Py_IsInitialized()) {
    call_python("harness_simcuda::first_allocation", {});
  }
}

// Keep in step with `SyncEvent` in synchronization.py.
enum class SyncEvent : int64_t {
  STREAM_CREATED,
  EVENT_RECORDED,
  EVENT_AWAITED,
  EVENT_SYNCHRONIZED,
  STREAM_SYNCHRONIZED,
  DEVICE_SYNCHRONIZED,
  EVENT_QUERIED,
  STREAM_QUERIED,
};

inline void notify(SyncEvent what, int64_t device, int64_t stream = 0, int64_t event = 0) {
  if (Py_IsInitialized()) {
    call_python("harness_simcuda::notify", {static_cast<int64_t>(what), device, stream, event});
  }
}

}  // namespace simcuda
