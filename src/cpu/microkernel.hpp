// What the blocked driver needs from an instruction set. All strides here count elements of the compute type.
//
// Files built with instruction-set flags include this header, so it holds no inline function: the linker could pick
// their copy of one for every caller.
#pragma once

#include <cstdint>

namespace gemmsmith::detail::cpu {

/// A row of register tiles: D = alpha * A * B + beta * C for a few rows of A and `panels` consecutive panels of B.
struct Strip {
  std::int64_t depth;
  std::int64_t panels;
  const void* a;
  std::int64_t a_stride;  ///< Between rows if A's depth is contiguous, else between steps of the depth.
  const void* b;          ///< Packed panels.
  const void* c;          ///< Null if beta is zero.
  std::int64_t c_stride;
  void* d;
  std::int64_t d_stride;
  const void* alpha;
  const void* beta;
};

/// Packs `width` rows of A, or columns of B, into panels:
///
///     packed[panel][step][lane] = source[(panel * panel width + lane) * width_stride + step * depth_stride]
///
/// The last panel's spare lanes repeat the last real one. Zeros there could meet an infinity and raise a flag.
struct Packing {
  void* packed;
  const void* source;
  std::int64_t width;
  std::int64_t depth;
  std::int64_t stride;  ///< Whichever of the two source strides is not 1.
};

struct Microkernel {
  static constexpr int max_rows = 8;
  static constexpr int max_vectors = 2;
  using MultiplyStrip = void (*)(const Strip&);
  using Pack = void (*)(const Packing&);

  int rows;     ///< Of a whole register tile, and of a panel of A.
  int lanes;    ///< Elements in a vector.
  int vectors;  ///< Across a whole register tile, and a panel of B.
  /// Indexed by whether A's depth is contiguous, by rows - 1 and by vectors - 1. Each sums in the same order.
  MultiplyStrip multiply[2][max_rows][max_vectors];
  Pack pack_a_from_contiguous_width;
  Pack pack_b_from_contiguous_width;
  Pack pack_b_from_contiguous_depth;
};

extern const Microkernel portable_f32;
extern const Microkernel portable_f64;
extern const Microkernel portable_c64;
extern const Microkernel portable_c128;
#ifdef __x86_64__
extern const Microkernel avx2_f32;
extern const Microkernel avx2_f64;
#endif

}  // namespace gemmsmith::detail::cpu
