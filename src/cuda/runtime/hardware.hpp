// All that listing and estimating need to know of a GPU, so that both work without one.
#pragma once

namespace gemmsmith::detail::cuda {

/// Multiply-adds of one multiprocessor in a cycle, from NVIDIA's tables of throughput. The tensor cores' are by
/// mma.sync.
struct Rates {
  double f32;
  double half;
  double half_in_f16;  ///< With f16 accumulators.
  double f64;
};

/// Families ask for these, and never compare compute capabilities.
struct GpuFeatures {
  bool has_multistage = false;  ///< cp.async, and mma.sync for bf16, tf32 and f64.
  bool has_fp8_mma = false;
  bool has_pdl = false;  ///< Programmatic dependent launch.
  bool has_clusters = false;
  bool has_tall_f64_mma = false;  ///< 16x8x4, besides 8x8x4.
  bool has_wgmma = false;         ///< With TMA. It needs the architecture's own target, as in sm_90a.
  Rates rates{};
};

constexpr GpuFeatures features_of_architecture(int capability) {
  const bool is_for_servers = capability % 10 == 0 && capability < 110;
  constexpr Rates a100{64, 1024, 1024, 64};
  constexpr Rates later_servers{128, 1280, 1280, 128};  // mma.sync reaches about five eighths of what WGMMA does.
  constexpr Rates others{128, 256, 512, 2};
  return {.has_multistage = capability >= 80,
          .has_fp8_mma = capability >= 89,
          .has_pdl = capability >= 90,
          .has_clusters = capability >= 90,
          .has_tall_f64_mma = capability >= 90,
          .has_wgmma = capability == 90,
          .rates = capability == 80 ? a100
                   : is_for_servers ? later_servers
                                    : others};
}

/// What each block takes of a multiprocessor's shared memory, besides what it asks for.
inline constexpr int reserved_shared_bytes = 1024;

/// How many of so many multiprocessors clusters can fill. Those of more than two blocks fit on 120 of an H100's 132.
constexpr int filled_by_clusters(int multiprocessors, int cluster_blocks) {
  return multiprocessors - (cluster_blocks > 2 ? multiprocessors / 11 : 0);
}

struct Hardware {
  int capability;  ///< 90 for an H100. It names the compiler's target.
  int multiprocessors;
  int shared_bytes;  ///< The most that one block may have.
  double l2_bytes;
  double bytes_per_second;
  GpuFeatures features = features_of_architecture(capability);
};

/// The GPU that the cost models were fitted on.
inline constexpr Hardware h100{90, 132, 232448, 50 << 20, 3.352e12};

}  // namespace gemmsmith::detail::cuda
