#include "tune/store/results.hpp"

#include <algorithm>
#include <atomic>

#include "gemmsmith/tuning.hpp"
#include "support/environment.hpp"
#include "support/integers.hpp"
#include "support/lock.hpp"
#include "support/log.hpp"
#include "tune/options.hpp"
#include "tune/store/result_table.hpp"
#include "tune/store/shared_file.hpp"

namespace gemmsmith {
namespace detail {
namespace {

constexpr std::string_view file_kind = "tuning";

std::atomic<unsigned> revision{0};

std::string device_of(const Backend& backend) {
  std::string name = backend.model();
  std::ranges::replace_if(name, [](unsigned char letter) { return letter <= ' ' || letter == '#'; }, '_');
  return name;
}

std::uint64_t catalog_of(const Backend& backend) {
  std::uint64_t hash = backend.kernel_identity();
  for (const auto& family : backend.families()) hash = mix(hash, hash_bytes(family->name()));
  return mix(hash, static_cast<std::uint64_t>(backend.catalog_revision()));
}

ResultTable read_table(const std::string& path, bool reports_damage) {
  ResultTable table;
  if (path.empty()) return table;
  std::size_t damaged = 0;
  std::size_t first = 0;
  SharedFile{path, file_kind}.for_each_line([&](std::size_t number, std::string_view line) {
    if (!table.insert_line(line) && damaged++ == 0) first = number;
  });
  if (damaged != 0 && reports_damage) {
    warn(path, ":", first, ": the line is incomplete or damaged, and is ignored",
         damaged == 1 ? "" : concat(", as are ", damaged - 1, " more"));
  }
  return table;
}

struct Store {
  ForkSafeMutex mutex;
  std::string path;
  ResultTable table;

  Store() {
    try {
      path = anchored(text_variable("GEMMSMITH_TUNING_FILE").value_or(starts_online() ? "gemmsmith-tuning.txt" : ""));
      table = read_table(path, true);
    } catch (const Error& error) {
      warn("GEMMSMITH_TUNING_FILE is ignored: ", error.what());
      path.clear();
    }
  }
};

}  // namespace

std::string TuningKey::text() const {
  std::string key = concat(describe(task), ";processors=", limits.processors);
  if (limits.workspace_bytes != Limits{}.workspace_bytes) key += ";workspace=" + std::to_string(limits.workspace_bytes);
  return key;
}

Lookup find_result(const TuningKey& key, double tolerance) {
  auto& store = immortal<Store>();
  std::unique_lock lock(store.mutex);
  if (key.task.is_empty() || !store.table.may_know(key.task)) return {};
  lock.unlock();
  const std::string text = key.text();
  const std::string device = device_of(key.backend);
  const std::uint64_t catalog = catalog_of(key.backend);
  lock.lock();
  Lookup found = store.table.find({text, device, catalog}, tolerance);
  lock.unlock();
  if (found.result || tolerance == 0) return found;
  // Workload files name neither a cap on the workspace nor a constant B.
  const auto take = [&](const TuningKey& similar) {
    if (Lookup other = find_result(similar, tolerance); other.result || other.is_stale) found = std::move(other);
  };
  if (key.limits.workspace_bytes != Limits{}.workspace_bytes)
    take({key.backend, key.task, {.processors = key.limits.processors}});
  if (!found.result && key.task.b_is_constant) {
    Task varying = key.task;
    varying.b_is_constant = false;
    take({key.backend, varying, key.limits});
  }
  if (found.result) found.result->is_exact = false;
  return found;
}

void remember(const TuningKey& key, const TuningResult& result) {
  const std::string text = key.text();
  const std::string device = device_of(key.backend);
  const std::uint64_t catalog = catalog_of(key.backend);
  {
    auto& store = immortal<Store>();
    const std::scoped_lock lock(store.mutex);
    store.table.insert({text, device, catalog}, result);
  }
  advance_tuning_revision();
  const std::string path = tuning_file();
  if (path.empty()) return;
  try {
    SharedFile{path, file_kind}.append(line_of({text, device, catalog}, result));
  } catch (const Error& error) {
    warn("a tuning result was not saved, and lasts only as long as this process: ", error.what());
  }
}

void refresh_results() {
  try {
    ResultTable table = read_table(tuning_file(), false);
    auto& store = immortal<Store>();
    const std::scoped_lock lock(store.mutex);
    store.table.absorb(std::move(table));
  } catch (const Error& error) {
    warn("the tuning file can no longer be read: ", error.what());
  }
}

unsigned tuning_revision() { return revision.load(std::memory_order_acquire); }
void advance_tuning_revision() { ++revision; }

}  // namespace detail

void set_tuning_file(std::string_view path) {
  std::string whole_path = detail::anchored(path);
  detail::ResultTable table = detail::read_table(whole_path, true);
  {
    auto& store = detail::immortal<detail::Store>();
    const std::scoped_lock lock(store.mutex);
    store.path = std::move(whole_path);
    std::swap(store.table, table);
  }
  detail::advance_tuning_revision();
}

std::string tuning_file() {
  auto& store = detail::immortal<detail::Store>();
  const std::scoped_lock lock(store.mutex);
  return store.path;
}

}  // namespace gemmsmith
