#include "tune/store/results.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <map>
#include <unordered_set>

#include "gemmsmith/tuning.hpp"
#include "support/environment.hpp"
#include "support/integers.hpp"
#include "support/lock.hpp"
#include "support/log.hpp"
#include "tune/options.hpp"
#include "tune/store/shared_file.hpp"

namespace gemmsmith {
namespace detail {
namespace {

constexpr std::string_view file_kind = "tuning";
constexpr std::size_t catalog_digits = 16;

std::atomic<unsigned> revision{0};

std::uint64_t hash_text(std::string_view text) { return std::hash<std::string_view>{}(text); }

/// Removes `label` and the number after it from the front of `text`.
template <class Number, class... Base>
bool take_number(std::string_view& text, std::string_view label, Number& number, Base... base) {
  if (!text.starts_with(label)) return false;
  const auto [stop, error] = std::from_chars(text.data() + label.size(), text.data() + text.size(), number, base...);
  text.remove_prefix(static_cast<std::size_t>(stop - text.data()));
  return error == std::errc{};
}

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

/// Sorts the results that may serve each other together, by m.
struct Position {
  std::uint64_t bucket = 0;  ///< The device, and the key without m and with only the alignment of each stride.
  std::int64_t m = 0;
  std::uint64_t key = 0;  ///< Without m.
  std::uint64_t catalog = 0;

  auto operator<=>(const Position&) const = default;
};

std::uint64_t depth_and_width(std::int64_t n, std::int64_t k) {
  return mix(mix(0, static_cast<std::uint64_t>(n)), static_cast<std::uint64_t>(k));
}

/// `rest` follows k in a key. Strides are the numbers that come after a colon in a field, between commas.
std::uint64_t bucket_of(std::string_view rest, std::uint64_t hash) {
  bool has_strides = false;
  while (!rest.empty()) {
    const char letter = rest.front();
    rest.remove_prefix(1);
    hash = mix(hash, static_cast<unsigned char>(letter));
    has_strides = letter == ':' || (has_strides && letter != ';');
    if (std::int64_t stride = 0; has_strides && (letter == ':' || letter == ',') && take_number(rest, "", stride)) {
      const auto bits = static_cast<std::uint64_t>(stride);
      hash = mix(hash, bits <= 1 ? bits : 2U + static_cast<unsigned>(std::countr_zero(bits | 8U)));
    }
  }
  return hash;
}

/// Nothing if the key is malformed. `shape` becomes its depth_and_width().
std::optional<Position> position_of(std::string_view key, std::string_view device, std::uint64_t catalog,
                                    std::uint64_t& shape) {
  Position position{.catalog = catalog};
  if (!take_number(key, "m=", position.m)) return {};
  position.key = hash_text(key);
  std::int64_t n = 0;
  std::int64_t k = 0;
  if (!take_number(key, ";n=", n) || !take_number(key, ";k=", k)) return {};
  shape = depth_and_width(n, k);
  position.bucket = bucket_of(key, mix(shape, hash_text(device)));
  return position;
}

/// Spelling a key takes as long as the rest of planning, and a server asks for the same few with ever new m.
class RecentPositions {
 public:
  Position find(const TuningKey& key) {
    const auto& [backend, task, limits] = key;
    const std::string& model = backend.model();
    const std::pair catalog(backend.kernel_identity(), backend.catalog_revision());
    const std::uint64_t hash =
        mix(depth_and_width(task.n, task.k), limits.workspace_bytes + (task.b_is_constant ? 1 : 0));
    Entry& entry = entries_[hash % entries_.size()];
    std::unique_lock lock(mutex_);
    entry.task.m = entry.position.m = task.m;
    if (entry.task == task && entry.limits == limits && entry.catalog == catalog && entry.model == model)
      return entry.position;
    lock.unlock();
    std::uint64_t shape = 0;
    const Position position =
        position_of(key.text(), device_of(backend), catalog_of(backend), shape).value_or(Position{});
    lock.lock();
    entry = {task, limits, catalog, model, position};
    return position;
  }

 private:
  struct Entry {
    Task task;
    Limits limits;
    std::pair<std::uint64_t, int> catalog;
    std::string model;
    Position position;
  };

  ForkSafeMutex mutex_;
  std::array<Entry, 64> entries_{};
};

class ResultTable {
 public:
  /// False if the key is malformed.
  bool insert(std::string_view key, std::string_view device, std::uint64_t catalog, TuningResult result) {
    std::uint64_t shape = 0;
    const std::optional<Position> position = position_of(key, device, catalog, shape);
    if (!position) return false;
    result.m = position->m;
    results_.insert_or_assign(*position, std::move(result));
    shapes_.insert(shape);
    return true;
  }

  /// False if the line is damaged. The catalog comes last and has a fixed length, so a torn line always is.
  bool insert_line(std::string_view line) {
    const std::string_view key = take_word(line);
    const auto take = [&](std::string_view label) {
      const std::string_view word = take_word(line);
      return word.starts_with(label) ? word.substr(label.size()) : std::string_view();
    };
    TuningResult result{.kernel = std::string(take("kernel="))};
    const auto take_time = [&](std::string_view label, double& seconds) {
      std::string_view text = take(label);
      const bool is_number = take_number(text, "", seconds) && text.empty();
      seconds /= 1e6;
      return is_number;
    };
    if (!take_time("us=", result.seconds) || !take_time("untuned_us=", result.untuned_seconds)) return false;
    const std::string_view device = take("device=");
    std::string_view digits = take("catalog=");
    std::uint64_t catalog = 0;
    return digits.size() == catalog_digits && take_number(digits, "", catalog, 16) && digits.empty() && line.empty() &&
           !device.empty() && !result.kernel.empty() && insert(key, device, catalog, std::move(result));
  }

  /// Results of `other` replace ours.
  void absorb(ResultTable other) {
    other.results_.merge(results_);
    other.shapes_.merge(shapes_);
    *this = std::move(other);
  }

  /// A quick test that spares most new shapes the spelling of their key.
  [[nodiscard]] bool may_know(const Task& task) const { return shapes_.contains(depth_and_width(task.n, task.k)); }

  [[nodiscard]] Lookup find(const Position& wanted, double tolerance) const {
    if (const auto exact = results_.find(wanted); exact != results_.end()) return {exact->second};
    const auto m = static_cast<double>(wanted.m);
    const auto least = static_cast<std::int64_t>(m / std::max(tolerance, 1.0));
    Lookup found;
    double nearest = tolerance;
    for (auto entry = results_.lower_bound({wanted.bucket, least}); entry != results_.end(); ++entry) {
      const auto& [position, result] = *entry;
      const double ratio = static_cast<double>(position.m) / m;
      if (position.bucket != wanted.bucket || ratio > std::max(nearest, 1.0)) break;
      found.is_stale |= position.m == wanted.m && position.key == wanted.key;
      if (position.catalog != wanted.catalog || std::max(ratio, 1 / ratio) > nearest) continue;
      nearest = std::max(ratio, 1 / ratio);
      found.result = result;
      found.result->is_exact = false;
    }
    return found;
  }

 private:
  std::map<Position, TuningResult> results_;
  std::unordered_set<std::uint64_t> shapes_;
};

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
  RecentPositions recent;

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
  const Position position = store.recent.find(key);
  lock.lock();
  Lookup found = store.table.find(position, tolerance);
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
    store.table.insert(text, device, catalog, result);
  }
  advance_tuning_revision();
  const std::string path = tuning_file();
  if (path.empty()) return;
  try {
    SharedFile{path, file_kind}.append(formatted("{} kernel={} us={:.3f} untuned_us={:.3f} device={} catalog={:0{}x}",
                                                 text, result.kernel, result.seconds * 1e6,
                                                 result.untuned_seconds * 1e6, device, catalog, catalog_digits));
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
