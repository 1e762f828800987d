#include "cuda/runtime/nvrtc_search.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "support/environment.hpp"
#include "support/format.hpp"
#include "support/lock.hpp"

namespace gemmsmith::detail::cuda {
namespace {

struct Hints {
  ForkSafeMutex mutex;
  std::vector<std::string> folders;
};

}  // namespace

void look_for_nvrtc_in(const std::string& folder) {
  auto& hints = immortal<Hints>();
  const std::scoped_lock lock(hints.mutex);
  hints.folders.push_back(folder + "/");
}

int newest_usable_version() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  auto* const ask = driver == nullptr ? nullptr : reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
  int version = 0;
  return ask != nullptr && ask(&version) == 0 && version != 0 ? version / 1000 : 99;
}

std::vector<std::string> nvrtc_paths() {
  if (const auto chosen = text_variable("GEMMSMITH_NVRTC")) return {*chosen};
  auto& hints = immortal<Hints>();
  std::unique_lock lock(hints.mutex);
  std::vector<std::string> folders = hints.folders;
  lock.unlock();
  folders.insert(folders.end(), {"", text_variable("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/"});
  std::vector<std::string> paths;
  for (int version = std::clamp(newest_usable_version(), 12, 13); version >= 12; --version) {
    for (const std::string& folder : folders) paths.push_back(concat(folder, "libnvrtc.so.", version));
  }
  return paths;
}

}  // namespace gemmsmith::detail::cuda
