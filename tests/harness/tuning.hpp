// What the tests of the tuner share.
#pragma once

#include <fstream>
#include <mutex>
#include <string>
#include <vector>

#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {

/// Gives a test short searches, a tuning file of its own and the library's log, and puts all back afterwards.
class TuningScope {
 public:
  TuningScope() {
    set_tuning_options({.milliseconds = 40,
                        .samples = 40,
                        .warmup_milliseconds = 0,
                        .compile_milliseconds = 0,
                        .rotating_mebibytes = 1});
    set_tuning_file(file());
    set_log_sink([this](int /*level*/, std::string_view line) {
      const std::scoped_lock lock(mutex_);
      log_.append(line).append("\n");
    });
  }
  ~TuningScope() {
    set_log_sink({});
    set_verbose(0);
    set_online_tuning(false);
    set_record_file("");
    set_tuning_file("");
    set_tuning_options({});
  }
  TuningScope(const TuningScope&) = delete;
  TuningScope& operator=(const TuningScope&) = delete;

  [[nodiscard]] std::string file(const char* name = "tuning.txt") const { return folder_.path() / name; }
  [[nodiscard]] const std::string& log() const { return log_; }

  [[nodiscard]] static std::string text_of(const std::string& path) {
    std::ifstream stream(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(stream), {}};
  }
  /// The lines of a tuning or record file that hold a problem.
  [[nodiscard]] static std::vector<std::string> entries_of(const std::string& path) {
    std::ifstream stream(path);
    std::vector<std::string> lines;
    for (std::string line; std::getline(stream, line);) {
      if (line.starts_with("m=")) lines.push_back(line);
    }
    return lines;
  }

 private:
  TemporaryFolder folder_;
  std::mutex mutex_;
  std::string log_;
};

inline Plan tuned(const Device& device, const Problem& problem, const Limits& limits = {}) {
  return {device, problem, {.limits = limits, .tune = true}};
}

}  // namespace gemmsmith::test
