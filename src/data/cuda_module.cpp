#include "data/cuda_module.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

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

std::vector<std::filesystem::path> nvidia_wheel_folders;

/// Loads a library that the system's loader did not find, from NVIDIA's wheels or a toolkit. The loader then knows it
/// by its name.
bool preload(const std::string& name) {
  std::vector<std::filesystem::path> folders = nvidia_wheel_folders;
  for (const char* toolkit : std::initializer_list<const char*>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                                                                std::getenv("CONDA_PREFIX"), "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    for (const char* folder : {"lib64", "lib"}) folders.push_back(std::filesystem::path(toolkit) / folder);
  }
  for (const std::filesystem::path& folder : folders) {
    // Code is never taken from wherever the current directory happens to be.
    if (folder.is_absolute() && dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return true;
  }
  return false;
}

/// The handle is never closed: Devices and exceptions hold code from the module.
void* open_module() {
  for (std::string preloaded;;) {
    if (void* handle = dlopen(kModulePath.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    // The message starts with the bare name of a library that is missing, or with the path of one that is at fault.
    const std::string reason = dlerror();
    const std::string name = reason.substr(0, reason.find(':'));
    if (!name.starts_with("lib") || name == preloaded) {
      fail(ErrorCode::device_unavailable, "the CUDA module does not load: ", reason);
    }
    if (!preload(name)) {
      fail(
          ErrorCode::device_unavailable, "the CUDA module does not load: it needs ", name,
          ". Set CUDA_HOME to a CUDA Toolkit that has it. In Python, `pip install 'linreg-hpc[cuda]'` brings CUDA 13's "
          "libraries, and [cuda12] brings CUDA 12's");
    }
    preloaded = name;
  }
}

const CudaModule& load_module() {
  std::error_code ignored;
  if (!std::filesystem::exists(kModulePath, ignored)) {
    fail(ErrorCode::device_unavailable, "linreg was built without CUDA: there is no ", kModulePath.string());
  }
  auto* entry = reinterpret_cast<CudaEntryPoint*>(dlsym(open_module(), kCudaEntryPoint));
  const CudaModule* found = entry == nullptr ? nullptr : entry(version());
  if (found == nullptr) {
    fail(ErrorCode::device_unavailable, kModulePath.string(), " is not the CUDA module of linreg ", version());
  }
  return *found;
}

}  // namespace

const CudaModule& cuda_module() {
  static const CudaModule& loaded = load_module();
  return loaded;
}

void look_for_nvidia_wheels_in(const char* site) {
  // CUDA 13's wheels share a folder, and CUDA 12's have one each.
  for (const char* wheel : {"cu13", "cublas", "cusolver"}) {
    nvidia_wheel_folders.push_back(std::filesystem::path(site) / "nvidia" / wheel / "lib");
  }
}

}  // namespace linreg
