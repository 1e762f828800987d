#include "tune/store/recorder.hpp"

#include <atomic>
#include <unordered_set>

#include "gemmsmith/tuning.hpp"
#include "support/environment.hpp"
#include "support/lock.hpp"
#include "support/log.hpp"
#include "tune/store/shared_file.hpp"

namespace gemmsmith {
namespace detail {
namespace {

class Recorder {
 public:
  Recorder() {
    try {
      open(text_variable("GEMMSMITH_RECORD_FILE").value_or(""));
    } catch (const Error& error) {
      warn("GEMMSMITH_RECORD_FILE is ignored: ", error.what());
    }
  }

  void open(const std::string& path) {
    const SharedFile file{anchored(path), "record"};
    std::unordered_set<std::size_t> lines;
    if (!path.empty()) file.for_each_line([&](std::size_t, std::string_view line) { lines.insert(hash(line)); });
    const std::scoped_lock lock(mutex_);
    file_ = file;
    lines_.swap(lines);
    is_on_ = !path.empty();
  }

  void add(const TuningKey& key) {
    if (!is_on_) return;
    const std::string device = key.backend.name();
    const std::string line = concat(key.text(), " on=", device.substr(0, device.find(':')));
    std::unique_lock lock(mutex_);
    if (!is_on_ || !lines_.insert(hash(line)).second) return;
    const SharedFile file = file_;
    lock.unlock();
    try {
      file.append(line);
    } catch (const Error& error) {
      is_on_ = false;
      warn("recording stops: ", error.what());
    }
  }

 private:
  static std::size_t hash(std::string_view line) { return std::hash<std::string_view>{}(line); }

  std::atomic<bool> is_on_{false};
  ForkSafeMutex mutex_;
  SharedFile file_;
  std::unordered_set<std::size_t> lines_;
};

}  // namespace

void record(const TuningKey& key) { immortal<Recorder>().add(key); }

}  // namespace detail

void set_record_file(std::string_view path) {
  detail::immortal<detail::Recorder>().open(std::string(path));
  detail::advance_tuning_revision();
}

}  // namespace gemmsmith
