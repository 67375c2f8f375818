// The threads on which autograd runs each device's part of backward. See backward.py.
#pragma once

#include <c10/util/thread_name.h>

#include <atomic>

#include "python.h"

namespace simcuda {

// How many times Python has asked for the device threads to be prepared.
inline std::atomic<int64_t> preparations{0};

// Lets Python prepare this thread, if it is one of autograd's and has not done so since Python last asked.
inline void prepare_device_thread() {
  static thread_local int64_t done = 0;
  int64_t asked = preparations.load(std::memory_order_relaxed);
  if (C10_LIKELY(done == asked)) {
    return;
  }
  done = asked;
  if (c10::getThreadName().starts_with("pt_autograd") && Py_IsInitialized()) {
    try {
      call_python("harness_simcuda::prepare_device_thread", {});
    } catch (const std::exception&) {
      // A trace function raised, as a debugger's does when it quits. Here that would end the process.
    }
  }
}

extern "C" [[gnu::visibility("default")]] void simcuda_prepare_device_threads() { preparations++; }

}  // namespace simcuda
