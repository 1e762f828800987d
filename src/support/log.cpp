#include "support/log.hpp"

#include <cstdio>
#include <memory>

#include "gemmsmith/settings.hpp"
#include "support/environment.hpp"
#include "support/file_size_limit.hpp"
#include "support/lock.hpp"

namespace gemmsmith {
namespace {

constexpr int max_verbosity = 9;

struct Sink {
  detail::ForkSafeMutex mutex;
  std::shared_ptr<const std::function<void(int, std::string_view)>> function;
};

}  // namespace

std::atomic<int> detail::verbosity{integer_variable("GEMMSMITH_VERBOSE", 0, max_verbosity).value_or(0)};

void detail::write_log(Level level, const std::string& line) {
  auto& sink = immortal<Sink>();
  std::unique_lock lock(sink.mutex);
  const auto function = sink.function;
  lock.unlock();
  if (function) {
    (*function)(static_cast<int>(level), line);
  } else {
    const std::string text = "gemmsmith: " + line + "\n";
    if (can_append(STDERR_FILENO, text.size())) std::fputs(text.c_str(), stderr);
  }
}

void set_verbose(int level) {
  if (level < 0) detail::refuse("set_verbose: the level is ", level, "; it must not be negative");
  detail::verbosity = level;
}

void set_log_sink(std::function<void(int level, std::string_view line)> sink) {
  decltype(Sink::function) function;
  if (sink) function = std::make_shared<const decltype(sink)>(std::move(sink));
  auto& state = detail::immortal<Sink>();
  const std::scoped_lock lock(state.mutex);
  state.function.swap(function);
}

}  // namespace gemmsmith
