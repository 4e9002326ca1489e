#include "data/cuda_module.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "base/errors.hpp"

namespace linreg {
namespace {

/// Found as the library loads, since the loader may hold a relative path and the program may change directory.
const std::filesystem::path kModulePath = [] {
  Dl_info self{};
  dladdr(&kModulePath, &self);
  std::error_code ignored;
  return std::filesystem::absolute(self.dli_fname, ignored).replace_filename("liblinreg_cuda.so");
}();

const CudaModule& load() {
  std::error_code ignored;
  if (!std::filesystem::exists(kModulePath, ignored)) {
    fail(ErrorCode::device_unavailable, "linreg was built without CUDA: there is no ", kModulePath.string());
  }
  // The handle is never closed: Devices and exceptions hold code from the module.
  void* handle = dlopen(kModulePath.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorCode::device_unavailable, "the CUDA module does not load: ", dlerror());
  auto* entry = reinterpret_cast<CudaEntryPoint*>(dlsym(handle, kCudaEntryPoint));
  const CudaModule* found = entry == nullptr ? nullptr : entry(version());
  if (found == nullptr) {
    fail(ErrorCode::device_unavailable, kModulePath.string(), " is not the CUDA module of linreg ", version());
  }
  return *found;
}

}  // namespace

const CudaModule& cuda_module() {
  static const CudaModule& loaded = load();
  return loaded;
}

}  // namespace linreg
