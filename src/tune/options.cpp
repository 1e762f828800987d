#include "tune/options.hpp"

#include <atomic>

#include "gemmsmith/tuning.hpp"
#include "support/environment.hpp"
#include "support/fail.hpp"
#include "support/lock.hpp"

namespace gemmsmith {
namespace {

using detail::integer_variable;

constexpr int max_milliseconds = 3'600'000;
constexpr int max_samples = 1'000'000;
constexpr int max_mebibytes = 1 << 20;

struct State {
  const bool starts_online = integer_variable("GEMMSMITH_TUNE", 0, 1) == 1;
  std::atomic<bool> is_online{starts_online};
  detail::ForkSafeMutex mutex;
  TuningOptions options;

  State() {
    const auto read = [](const char* name, int least, int most, int& value) {
      value = integer_variable(name, least, most).value_or(value);
    };
    read("GEMMSMITH_TUNE_MS", 0, max_milliseconds, options.milliseconds);
    read("GEMMSMITH_TUNE_SAMPLES", 1, max_samples, options.samples);
    read("GEMMSMITH_TUNE_WARMUP_MS", 0, max_milliseconds, options.warmup_milliseconds);
    read("GEMMSMITH_TUNE_COMPILE_MS", 0, max_milliseconds, options.compile_milliseconds);
    options.rotating_mebibytes = integer_variable("GEMMSMITH_TUNE_ROTATE_MIB", 0, max_mebibytes);
    options.checks_results = integer_variable("GEMMSMITH_TUNE_CHECK", 0, 1) != 0;
  }
};

void check_range(const char* name, int value, int least, int most) {
  if (value < least || value > most) {
    detail::refuse("set_tuning_options: ", name, " is ", value, "; it must be from ", least, " to ", most);
  }
}

}  // namespace

bool detail::starts_online() { return immortal<State>().starts_online; }
bool detail::tunes_online() { return immortal<State>().is_online.load(std::memory_order_relaxed); }
void set_online_tuning(bool is_on) { detail::immortal<State>().is_online = is_on; }

void set_tuning_options(const TuningOptions& options) {
  check_range("milliseconds", options.milliseconds, 0, max_milliseconds);
  check_range("samples", options.samples, 1, max_samples);
  check_range("warmup_milliseconds", options.warmup_milliseconds, 0, max_milliseconds);
  check_range("compile_milliseconds", options.compile_milliseconds, 0, max_milliseconds);
  check_range("rotating_mebibytes", options.rotating_mebibytes.value_or(0), 0, max_mebibytes);
  auto& state = detail::immortal<State>();
  const std::scoped_lock lock(state.mutex);
  state.options = options;
}

TuningOptions tuning_options() {
  auto& state = detail::immortal<State>();
  const std::scoped_lock lock(state.mutex);
  return state.options;
}

}  // namespace gemmsmith
