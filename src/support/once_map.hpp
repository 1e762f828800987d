// A cache whose values are slow to make, and are kept for good.
#pragma once

#include <unistd.h>

#include <chrono>
#include <future>
#include <map>
#include <optional>

#include "support/lock.hpp"

namespace gemmsmith::detail {

/// Makes each key's value once, outside the lock: callers with other keys carry on, and those with the same key wait.
/// A failure reaches everyone who waited for it, and the next caller tries again.
template <class Key, class Value>
class OnceMap {
 public:
  template <class Make>
  const Value& get(const Key& key, Make make) {
    std::optional<std::promise<Value>> promise;
    std::shared_future<Value> future;
    {
      const std::scoped_lock lock(mutex_);
      Entry& entry = entries_[key];
      if (!entry.is_done && entry.maker != getpid()) {  // New, failed, or begun by a thread that fork() left behind.
        entry = {.value = promise.emplace().get_future().share(), .maker = getpid()};
      }
      future = entry.value;
    }
    if (promise) {
      try {
        promise->set_value(make());
        update(key, {.value = future, .is_done = true});
      } catch (...) {
        update(key, {});
        promise->set_exception(std::current_exception());
      }
    }
    return future.get();  // The map's copy of the future keeps the value alive.
  }

  /// Null unless the value has been made.
  const Value* find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(key);
    return found != entries_.end() && found->second.is_done ? &found->second.value.get() : nullptr;
  }

 private:
  struct Entry {
    std::shared_future<Value> value{};
    pid_t maker = 0;
    bool is_done = false;
  };

  void update(const Key& key, const Entry& entry) {
    const std::scoped_lock lock(mutex_);
    entries_[key] = entry;
  }

  ForkSafeMutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace gemmsmith::detail
