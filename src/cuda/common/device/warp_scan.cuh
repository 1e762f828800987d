// Running totals over a list of which each lane of a warp takes a run. Every lane must call each function.
#pragma once

namespace gemmsmith::detail::cuda {

struct LaneRun {
  unsigned first;
  unsigned last;  ///< One past the last.
};

inline LaneRun run_of_lane(unsigned count) {
  const unsigned length = (count + 31) / 32;
  const unsigned first = min(threadIdx.x % 32 * length, count);
  return {first, min(first + length, count)};
}

/// What `merge` makes of the values of the lanes before this one. Zero in the first.
template <class Merge>
unsigned merge_lanes_before(unsigned value, Merge merge) {
  const unsigned lane = threadIdx.x % 32;
#pragma unroll
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    const unsigned other = __shfl_up_sync(~0U, value, distance);
    if (lane >= distance) value = merge(value, other);
  }
  const unsigned before = __shfl_up_sync(~0U, value, 1);
  return lane == 0 ? 0 : before;
}

inline unsigned sum_of_lanes_before(unsigned value) {
  return merge_lanes_before(value, [](unsigned left, unsigned right) { return left + right; });
}
inline unsigned largest_of_lanes_before(unsigned value) {
  return merge_lanes_before(value, [](unsigned left, unsigned right) { return max(left, right); });
}

}  // namespace gemmsmith::detail::cuda
