// The parameters of route_tokens.cu and combine_rows.cu. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

inline constexpr int max_routing_threads = 1024;

struct RoutingParameters {
  Strided choices;
  unsigned top_k;
  unsigned count;
  unsigned experts;
  unsigned share;  ///< The choices that each block places.
  int* group_ends;
  int* row_tokens;
  int* choice_rows;
  int* row_choices;  ///< May be null.
};

inline constexpr int combining_threads = 128;

struct CombiningParameters {
  Strided from;
  Strided indices;
  Strided weights;
  Strided to;
  long long from_rows;
  long long terms;
  long long columns;
  long long threads_in_row;
  long long threads;
};

}  // namespace gemmsmith::detail::cuda
