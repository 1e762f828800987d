// The library's calls that are no products: quantising, routing and combining.
#pragma once

#include <array>
#include <functional>

#include "python/native/array.hpp"

namespace gemmsmith::python {

/// One such call, which can be made again on other arrays of the same layouts.
struct Pass {
  using Addresses = std::array<void*, 7>;
  /// It needs no GIL.
  using Launch = std::function<void(const Addresses& addresses, void* stream)>;

  void run() const;

  Launch launch;
  Addresses addresses{};  ///< Null for an array that is absent.
  Array first{};          ///< It tells the stream, and keeps a temporary copy alive.
};

}  // namespace gemmsmith::python
