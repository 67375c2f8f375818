// A library that is named as NVIDIA's driver is, and has no device.
//
// The loader gives whoever asks for libcuda.so.1 the one that the process has loaded already. So once this
// is loaded, nothing in the process can reach a real GPU, whatever CUDA_VISIBLE_DEVICES says.
#pragma GCC visibility push(default)
extern "C" {

constexpr int CUDA_ERROR_NO_DEVICE = 100;

static void (*on_init)() = nullptr;

// Every user of the driver starts with cuInit, so that is where simcuda learns that it has met a limit.
void simcuda_call_on_init(void (*function)()) { on_init = function; }

int cuInit(unsigned int /*flags*/) {
  if (on_init) {
    on_init();
  }
  return CUDA_ERROR_NO_DEVICE;
}

int cuDeviceGetCount(int* count) {
  *count = 0;
  return CUDA_ERROR_NO_DEVICE;
}

// By this, simcuda knows that the loaded driver is its own.
void simcuda_no_driver() {}

}  // extern "C"
#pragma GCC visibility pop
