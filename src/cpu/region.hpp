#pragma once

#include <cstdint>

namespace gemmsmith::detail::cpu {

/// Some rows and columns of D, over some steps of k.
struct Region {
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
  std::int64_t step;
  std::int64_t depth;
};

}  // namespace gemmsmith::detail::cpu
