#include "python/native/openmp.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>

#include "gemmsmith/cpu.hpp"

namespace gemmsmith::python {
namespace {

struct Region {
  const std::function<void(int)>& work;
  int count;
  std::atomic<int> next{0};

  static void join(void* context) {
    auto& region = *static_cast<Region*>(context);
    for (int index = region.next++; index < region.count; index = region.next++) region.work(index);
  }
};

}  // namespace

void share_openmp_threads(bool shares) {
  // GCC's entry point, which LLVM's and Intel's runtimes have too.
  using Parallel = void (*)(void (*function)(void*), void* context, unsigned threads, unsigned flags);
  const auto parallel = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  const auto usual_threads = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
  if (!shares || parallel == nullptr || usual_threads == nullptr) {
    cpu::set_executor({});
    return;
  }
  cpu::set_executor([=](int count, const std::function<void(int)>& work) {
    Region region{work, count};
    // A smaller team than usual would end the spare threads, for the next region to start again.
    parallel(&Region::join, &region, static_cast<unsigned>(std::max(count, usual_threads())), 0);
  });
}

}  // namespace gemmsmith::python
