// Process-wide state that survives fork() and exit().
#pragma once

#include <mutex>

namespace gemmsmith::detail {

/// A mutex that fork() takes first, so that the child finds it free and what it guards consistent. Hold it briefly, and
/// never while taking another, making one or calling the user's code.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

/// The one instance of a type, made on first use. It is never destroyed, because other threads and the destructors of
/// the host's static objects may still multiply while the process exits.
template <class State>
State& immortal() {
  static auto* const state = new State();
  return *state;
}

}  // namespace gemmsmith::detail
