// Calls of route() and combine(), already checked. Their layouts are in normal form, and have no batch.
#pragma once

#include <optional>

#include "gemmsmith/routing.hpp"

namespace gemmsmith::detail {

/// There is at least one expert, and fewer than 2^31 choices. There may be none, and only `group_ends` is then written.
struct Routing {
  ConstView choices;
  std::int64_t experts;
  Routes routes;
};

/// `to` is not empty. `from` and `indices` may be, and are then not read.
struct Combination {
  ConstView from;
  ConstView indices;
  std::optional<ConstView> weights;
  View to;

  [[nodiscard]] bool needs_f64() const {
    return from.layout.type == DType::f64 || to.layout.type == DType::f64 ||
           (weights && weights->layout.type == DType::f64);
  }
};

}  // namespace gemmsmith::detail
