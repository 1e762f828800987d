// The problems that the CUDA cost models are fitted on. A number means the same problem on every machine.
#pragma once

#include <cmath>
#include <random>

#include "cuda/catalog.hpp"

namespace gemmsmith::bench {

class ProblemDrawer {
 public:
  explicit ProblemDrawer(std::uint64_t number) : engine_(detail::mix(number, 1)) {}

  /// Dense operands, small enough to be timed in half a millisecond.
  Problem draw() {
    const std::int64_t kind = between_evenly(0, 9);
    while (true) {
      const Problem problem = draw_kind(kind);
      const detail::Task task = detail::normalise(problem, detail::max_alignment);
      const detail::TypeFacts& type = detail::facts(problem.a.type);
      const double rate = type.bits == 16 ? 3e14 : type.is_complex ? 7e12 : 3e13;
      if (detail::compulsory_bytes(task) <= 3e8 && task.multiply_adds() / rate <= 4e-4) return problem;
    }
  }

 private:
  using enum DType;

  double fraction() { return std::ldexp(static_cast<double>(engine_() >> 11U), -53); }
  std::int64_t between_evenly(int least, int most) {
    return least + static_cast<std::int64_t>(fraction() * (most - least + 1));
  }
  /// Log-uniform, and a multiple of `step`.
  std::int64_t between(double least, double most, std::int64_t step = 1) {
    return std::max(step, static_cast<std::int64_t>(least * std::pow(most / least, fraction())) / step * step);
  }

  Problem draw_kind(std::int64_t kind) {
    const DType type =
        std::array{bf16, bf16, f32, f32, f32, f64, f64, c64, c128}[static_cast<std::size_t>(between_evenly(0, 8))];
    const std::int64_t step = fraction() < 0.5 ? 1 : 8;
    switch (kind) {
      case 0:  // A model's layer, from decoding to training.
        return dense(fraction() < 0.6 ? bf16 : f32,
                     {between(1, 8192), between(256, 16384, 128), between(256, 16384, 128)}, 1,
                     fraction() < 0.7 ? 1 : -1);
      case 1:  // Mid-sized.
        return dense(type, {between(64, 4096, step), between(64, 4096, step), between(16, 4096, step)}, 1);
      case 2:  // Many small matrices.
        return dense(type, {between(1, 80, step), between(1, 80, step), between(1, 80, step)}, between(200, 2e5),
                     fraction() < 0.5 ? 0 : -1);
      case 3:  // One huge extent.
        return dense(
            type,
            with_one({between(1, 160, step), between(1, 160, step), between(1, 160, step)}, between(2e4, 4e6, step)),
            1);
      case 4: {  // A vector or a few, on either side.
        const std::array extents{between(256, 32768, step), between(1, 4), between(256, 32768, step)};
        return dense(type, fraction() < 0.5 ? extents : std::array{extents[1], extents[0], extents[2]}, 1);
      }
      case 5:  // Attention, and low-rank adapters.
        return dense(fraction() < 0.6 ? bf16 : f32, with_one({0, 0, 0}, between(8, 256, 8), between(32, 8192, step)),
                     fraction() < 0.5 ? 1 : between(4, 512));
      default:
        return dense(type, {between(1, 16384, step), between(1, 16384, step), between(1, 65536, step)},
                     fraction() < 0.5 ? 1 : between(1, 4096));
    }
  }

  /// Puts `odd` in the place of one extent, and unless it is 0, `others` in the place of the rest.
  std::array<std::int64_t, 3> with_one(std::array<std::int64_t, 3> extents, std::int64_t odd, std::int64_t others = 0) {
    if (others != 0) extents.fill(others);
    extents[static_cast<std::size_t>(between_evenly(0, 2))] = odd;
    return extents;
  }

  /// `layouts` has a bit for a column-major A and B, from the highest, or is negative for any.
  Problem dense(DType type, const std::array<std::int64_t, 3>& extents, std::int64_t batch, std::int64_t layouts = -1) {
    const auto [m, n, k] = extents;
    if (layouts < 0) layouts = between_evenly(0, 2 + static_cast<int>(fraction() < 0.3));
    const auto layout = [&](bool is_column_major, std::int64_t rows, std::int64_t columns) {
      return is_column_major ? Layout::column_major(type, rows, {rows * columns})
                             : Layout::row_major(type, columns, {rows * columns});
    };
    Problem problem{.m = m,
                    .n = n,
                    .k = k,
                    .batch = {batch},
                    .a = layout(layouts / 2 != 0, m, k),
                    .b = layout(layouts % 2 != 0, k, n),
                    .d = layout(false, m, n)};
    if (type == f32 && fraction() < 0.12) problem.numerics.math = Math::tf32;
    return problem;
  }

  std::mt19937_64 engine_;
};

/// The tuner's candidates too, the lowest estimate first.
inline detail::Candidates all_candidates(const detail::Task& task, const detail::cuda::Hardware& hardware,
                                         detail::Families families) {
  detail::Candidates candidates =
      detail::Request{
          .task = task, .limits = {.processors = hardware.multiprocessors}, .is_exhaustive = true, .families = families}
          .candidates();
  detail::rank(candidates);
  return candidates;
}

}  // namespace gemmsmith::bench
