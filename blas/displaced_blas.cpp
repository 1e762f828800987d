#include "blas/displaced_blas.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith::blas {
namespace {

int limit_of(int count) { return count > 0 ? count : INT_MAX; }

int limit_in_variable(const char* name) {
  const char* const setting = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view text = setting == nullptr ? "" : setting;
  int count = 0;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return limit_of(count);
}

struct ThreadQuery {
  const char* name;
  const char* is_threaded;  ///< A build without threads always reports 1, which is no wish of the user's.
  std::atomic<int (*)()> function = nullptr;
};

constinit std::array<ThreadQuery, 5> thread_queries{{{"openblas_get_num_threads", "openblas_get_parallel"},
                                                     {"openblas_get_num_threads64_", "openblas_get_parallel64_"},
                                                     {"bli_thread_get_num_threads", "bli_info_get_enable_threading"},
                                                     {"MKL_Get_Max_Threads", nullptr},
                                                     {"flexiblas_get_num_threads", nullptr}}};

/// Python loads libraries outside the global scope, so each candidate is opened by name.
std::vector<std::string> loaded_blas_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, std::size_t /*size*/, void* context) {
    const std::string_view path = library->dlpi_name;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    const auto is_named = [&](std::string_view part) { return file.find(part) != std::string_view::npos; };
    try {
      if (is_named("blas") || is_named("blis") || is_named("mkl_rt") || is_named("lapack"))
        static_cast<std::vector<std::string>*>(context)->emplace_back(path);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;  // An exception would leave the loader's lock held.
    }
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

/// The handle of a library that answers is kept, so that it cannot be unloaded.
void find_queries_in(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  const auto find = [&](const char* name) { return reinterpret_cast<int (*)()>(dlsym(library, name)); };
  bool is_used = false;
  for (ThreadQuery& query : thread_queries) {
    auto* const function = query.function == nullptr ? find(query.name) : nullptr;
    if (function == nullptr) continue;
    auto* const is_threaded = query.is_threaded == nullptr ? nullptr : find(query.is_threaded);
    if (is_threaded != nullptr && is_threaded() == 0) continue;
    query.function = function;
    is_used = true;
  }
  if (!is_used) dlclose(library);
}

void find_queries_in_new_libraries() {
  static constinit std::atomic<unsigned long long> searched_at = 0;
  unsigned long long loads = 0;
  const auto count_loads = [](dl_phdr_info* first, std::size_t /*size*/, void* count) {
    *static_cast<unsigned long long*>(count) = first->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(count_loads, &loads);
  if (searched_at == loads) return;
  for (const std::string& path : loaded_blas_libraries()) find_queries_in(path);
  searched_at = loads;
}

}  // namespace

int displaced_thread_limit() noexcept {
  static const bool is_overruled = limit_in_variable("GEMMSMITH_NUM_THREADS") != INT_MAX;
  static const int in_variables =
      std::min({limit_in_variable("OPENBLAS_NUM_THREADS"), limit_in_variable("GOTO_NUM_THREADS"),
                limit_in_variable("MKL_NUM_THREADS"), limit_in_variable("BLIS_NUM_THREADS")});
  if (is_overruled) return INT_MAX;
  find_queries_in_new_libraries();
  int limit = in_variables;
  for (const ThreadQuery& query : thread_queries) {
    if (auto* const function = query.function.load()) limit = std::min(limit, limit_of(function()));
  }
  return limit;
}

}  // namespace gemmsmith::blas
