// What cudagraph_trees.py needs, and only a CUDA build of torch has a binding for.
#pragma once

#include <c10/core/StorageImpl.h>

namespace simcuda {

// From now on, any use of the storage's data raises this message.
extern "C" [[gnu::visibility("default")]] void simcuda_invalidate(c10::StorageImpl* storage,
                                                                  const char* message) {
  storage->release_data_and_set_meta_custom_data_ptr_error_msg_(message);
}

}  // namespace simcuda
