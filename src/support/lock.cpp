#include "support/lock.hpp"

#include <pthread.h>

#include <vector>

namespace gemmsmith::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<ForkSafeMutex*> members;

  Registry() { pthread_atfork(lock_all, unlock_all, unlock_all); }

  static void lock_all() {
    auto& registry = immortal<Registry>();
    registry.mutex.lock();
    for (ForkSafeMutex* member : registry.members) member->lock();
  }
  static void unlock_all() {
    auto& registry = immortal<Registry>();
    for (ForkSafeMutex* member : registry.members) member->unlock();
    registry.mutex.unlock();
  }
};

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  auto& registry = immortal<Registry>();
  const std::scoped_lock lock(registry.mutex);
  registry.members.push_back(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  auto& registry = immortal<Registry>();
  const std::scoped_lock lock(registry.mutex);
  std::erase(registry.members, this);
}

}  // namespace gemmsmith::detail
