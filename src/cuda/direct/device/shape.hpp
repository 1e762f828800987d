// How the direct kernel deals a product out to its threads. Shared with the host, so plain C++ without headers.
//
// An item is a small tile of one matrix of D, for one part of k. `lanes` threads share it, and take the values of k in
// turn. A thread's number holds, from its lowest bits: its item among `neighbours`, its lane, and the rest of its item.
#pragma once

#include "cuda/common/device/partial_sums.hpp"

namespace gemmsmith::detail::cuda::direct {

inline constexpr int threads = 256;

/// Which neighbours of an operand one load fetches.
enum Loads : unsigned char { one_element, along_k, along_m };

/// What is compiled in.
struct Shape {
  unsigned char rows;
  unsigned char columns;
  unsigned char depth;   ///< The values of k that a lane takes at a time.
  unsigned char unroll;  ///< How many such runs it loads before it multiplies.
  Loads a_loads;
  Loads b_loads;
};

/// Divides numbers below 2^31 by a multiplication and a shift.
struct Divisor {
  unsigned value;
  unsigned multiplier;
  unsigned shift;

  static constexpr Divisor of(unsigned value) {
    unsigned shift = 31;
    while ((1ULL << (shift - 31)) < value) ++shift;
    return {value, static_cast<unsigned>(((1ULL << shift) + value - 1) / value), shift};
  }
  /// Returns the remainder, and leaves the quotient in `number`.
  constexpr unsigned take_from(unsigned& number) const {
    const auto quotient = static_cast<unsigned>(static_cast<unsigned long long>(number) * multiplier >> shift);
    const unsigned remainder = number - quotient * value;
    number = quotient;
    return remainder;
  }
};

struct Parameters {
  StridedProduct product;
  // An item's number holds, from the fastest: its tile in one direction, in the other, its part and its matrix.
  Divisor fast_tiles;
  Divisor slow_tiles;
  Divisor parts;
  bool rows_are_fast;
  unsigned items;
  unsigned neighbour_bits;
  unsigned lane_bits;
  long long part_length;
  PartialMatrices partials;
};

}  // namespace gemmsmith::detail::cuda::direct
