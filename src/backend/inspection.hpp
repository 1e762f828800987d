// Learns what a kernel would launch, by running it with its launches caught.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::detail {

/// Where a back end notes a launch in place of making it, or null.
inline thread_local constinit std::vector<KernelResources>* caught_launches = nullptr;

/// The launches that `work` asks for on this thread. None of them takes place.
inline std::vector<KernelResources> inspect(const std::function<void()>& work) {
  std::vector<KernelResources> launches;
  const std::unique_ptr<void, void (*)(void*)> scope(caught_launches = &launches,
                                                     [](void*) { caught_launches = nullptr; });
  work();
  return std::exchange(launches, {});
}

}  // namespace gemmsmith::detail
