#include "cpu/runtime/openmp.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <vector>

namespace gemmsmith::detail::cpu {
namespace {

constinit std::atomic<int (*)()> omp_in_parallel = nullptr;

template <class Signature>
Signature* find(const char* name) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

void look_for_openmp() {
  // A search that fails costs as much as the rest of planning, so it is repeated only after a library has been loaded.
  static std::atomic<unsigned long long> searched_at{0};
  unsigned long long loads = 0;
  const auto count_loads = [](dl_phdr_info* first, std::size_t /*size*/, void* count) {
    *static_cast<unsigned long long*>(count) = first->dlpi_adds;
    return 1;
  };
  if (omp_in_parallel != nullptr || dl_iterate_phdr(count_loads, &loads) == 0 || searched_at == loads) return;
  if (auto* const found = find<int()>("omp_in_parallel")) omp_in_parallel = found;
  searched_at = loads;  // Only now, since the threads of a region arrive together and each needs the answer.
}

bool is_inside_openmp() {
  const auto ask = omp_in_parallel.load(std::memory_order_relaxed);
  return ask != nullptr && ask() != 0;
}

void add_openmp_places(cpu_set_t& processors) {
  auto* const count_places = find<int()>("omp_get_num_places");
  auto* const size_of = find<int(int)>("omp_get_place_num_procs");
  auto* const list = find<void(int, int*)>("omp_get_place_proc_ids");
  if (count_places == nullptr || size_of == nullptr || list == nullptr) return;
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> members(static_cast<std::size_t>(size_of(place)));
    list(place, members.data());
    for (const int member : members) CPU_SET(member, &processors);
  }
}

}  // namespace gemmsmith::detail::cpu
