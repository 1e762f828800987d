// The problems that the CUDA cost models are fitted on. A number means the same problem on every machine.
#pragma once

#include <cmath>
#include <random>

#include "cuda/catalog.hpp"
#include "cuda/common/device/weight_tiles.hpp"

namespace gemmsmith::bench {

class ProblemDrawer {
 public:
  /// From this number on, the problems are of the kinds that programs make most, at their real sizes.
  static constexpr std::uint64_t first_of_programs = 10'000'000;

  explicit ProblemDrawer(std::uint64_t number)
      : engine_(detail::mix(number, 1)),
        is_of_programs_(number >= first_of_programs),
        is_long_(!is_of_programs_ && detail::mix(number, 2) % 64 == 0) {}

  /// Most take under half a millisecond. A few are as long as training's products, which meet the limit on power.
  Problem draw() {
    const std::int64_t kind = between_evenly(0, 15);
    while (true) {
      const Problem problem = is_of_programs_ ? product_of_program(kind)
                              : is_long_      ? training_product(kind)
                                              : draw_kind(kind);
      const detail::Task task = detail::normalise(problem, detail::max_alignment);
      const detail::TypeFacts& type = detail::facts(problem.a.type);
      const bool has_tensor_rate = type.bits <= 16 || problem.numerics.math == Math::tf32;
      const double rate = has_tensor_rate ? 48e14 / type.bits : type.is_complex ? 7e12 : 3e13;
      const double halves = problem.epilogue.gate || problem.epilogue.gate_gradient ? 2 : 1;
      const double most_bytes = problem.grouping != Grouping::none || is_of_programs_ ? 9e8 : is_long_ ? 5e8 : 3e8;
      const double seconds = halves * task.multiply_adds() / rate;
      if (halves * detail::compulsory_bytes(task) <= most_bytes &&
          (is_long_ ? seconds > 4e-4 && seconds < 25e-4 : seconds <= 4e-4))
        return problem;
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
        return of_weights(dense(fraction() < 0.6 ? bf16 : f32,
                                {between(1, 8192), between(256, 16384, 128), between(256, 16384, 128)}, 1,
                                fraction() < 0.7 ? 1 : -1));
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
      case 6:  // Gradients of weights, and layers in tf32.
        return fraction() < 0.6
                   ? dense(bf16, {between(8, 5120, 8), between(256, 5120, 128), between(2000, 40000)}, 1, 2)
                   : in_tf32(dense(f32, {between(64, 8192), between(256, 5120, 128), between(256, 5120, 128)}, 1));
      case 7:
      case 8:
        return narrowed(gated(layer(1, between(1, 4096))));
      case 9:
        return expert_layer();
      case 10:
        return fraction() < 0.5 ? expert_layer() : of_weights(gated(layer(1, between(1, 8192))));
      case 11:  // An update of low rank.
        return dense(type, {between(16, 16384, step), between(16, 16384, step), between(1, 40)},
                     fraction() < 0.6 ? 1 : between(1, 200));
      case 12:
        return fraction() < 0.3 ? round_product() : everyday_product();
      case 14:
        return fraction() < 0.5 ? varied(everyday_product()) : through_weights();
      case 15:
        return backward_product();
      default:
        return dense(type, {between(1, 16384, step), between(1, 16384, step), between(1, 65536, step)},
                     fraction() < 0.5 ? 1 : between(1, 4096));
    }
  }

  Problem product_of_program(std::int64_t kind) {
    const DType type = std::array{f32, f64, f64, c64, c128}[static_cast<std::size_t>(between_evenly(0, 4))];
    const auto width = [&] { return between(256, 6144, 128); };
    if (kind < 5) {  // Either product of attention.
      const std::int64_t length = between(32, 2048, fraction() < 0.3 ? 32 : 1);
      const std::int64_t head = between(32, 160, 16);
      const DType of_model = fraction() < 0.6 ? bf16 : f32;
      return fraction() < 0.6 ? dense(of_model, {length, length, head}, between(8, 600), 1)
                              : dense(of_model, {length, head, length}, between(8, 600), 0);
    }
    if (kind < 7) {  // An update of a factorisation.
      const std::int64_t side = between(600, 10000);
      return dense(type, {side, side, between(32, 512, 32)}, 1);
    }
    if (kind < 8) {  // A projection of many samples, or their Gram matrix.
      const std::int64_t samples = between(3e4, 2e6);
      const std::int64_t features = between(8, 256, 8);
      return fraction() < 0.6 ? dense(type, {samples, features, features}, 1, 0)
                              : dense(type, {features, features, samples}, 1, 2);
    }
    if (kind < 12) return dense(type, {between(80, 3200), between(80, 3200), between(80, 3200)}, 1);
    if (kind < 14) return in_tf32(dense(f32, {between(32, 8192), width(), width()}, 1));
    return dense(bf16, {between(100, 3200), width() * between(1, 5), width()}, 1, 1);
  }

  Problem training_product(std::int64_t kind) {
    if (kind < 4) return backward_product();
    if (kind < 6) return expert_layer();
    if (kind < 11)
      return dense(bf16, {between(2048, 32768, 256), between(1024, 32768, 256), between(512, 16384, 256)}, 1);
    const Problem problem = gated(layer(1, between(2048, 32768, 256)));
    return kind < 13 ? problem : in_fp8(problem);
  }

  static Problem in_fp8(Problem problem, std::int64_t columns_in_block = 128) {
    problem.a.type = problem.b.type = e4m3;
    problem.a_quantization.scale = Table::per_block(f32, problem.m, problem.k, 1, 128);
    problem.a_quantization.scale->layout = Layout::column_major(f32, problem.m);
    problem.b_quantization.scale = Table::per_block(f32, problem.k, problem.n, 128, columns_in_block);
    return problem;
  }

  static Problem in_tf32(Problem problem) {
    problem.numerics.math = Math::tf32;
    return problem;
  }

  Problem layer(std::int64_t matrices, std::int64_t rows) {
    return dense(
        bf16, {rows, between(512, matrices == 1 ? 28672 : 8192, 128), between(512, matrices == 1 ? 16384 : 8192, 128)},
        matrices, 1);
  }

  /// Declares some B constant, which lets its loads start before the kernel ahead has ended.
  Problem of_weights(Problem problem) {
    problem.b_is_constant = fraction() < 0.5;
    return problem;
  }

  /// Gives some problems a gate.
  Problem gated(Problem problem) {
    if (fraction() < 0.35) problem.epilogue.gate.emplace();
    return problem;
  }

  /// Gives a layer packed weights, or makes both of its inputs FP8.
  Problem narrowed(Problem problem) {
    struct Format {
      DType weights;
      DType scales;
      std::int64_t group;
    };
    const auto [weights, scales, group] =
        std::array<Format, 8>{{{u4, bf16, 128},
                               {u4, bf16, 128},
                               {u4, bf16, 128},
                               {e2m1, e8m0, 32},
                               {e2m1, e4m3, 16},
                               {s8, f32, 1 << 20},
                               {e4m3, f32, 128},
                               {e4m3, f32, 128}}}[static_cast<std::size_t>(between_evenly(0, 7))];
    const auto per_matrix = [](Table table) {
      table.layout.batch_strides = {table.rows * table.columns};
      return table;
    };
    problem.b_quantization.scale =
        per_matrix(Table::per_block(scales, problem.k, problem.n, group, weights == e4m3 ? group : 1));
    problem.b.type = weights;
    problem.b_is_constant = true;
    if (weights == u4)
      problem.b_quantization.zero_point = per_matrix(Table::per_block(u8, problem.k, problem.n, group));
    if (weights == e4m3 && fraction() < 0.7) {
      problem.a.type = e4m3;
      problem.a_quantization.scale =
          Table::per_block(f32, problem.a_stored_rows.value_or(problem.m), problem.k, 1, group);
      problem.a_quantization.scale->layout = Layout::column_major(f32, problem.a_quantization.scale->rows);
    } else {
      problem.b = detail::packed_layout(weights, detail::cuda::weight_packing(bits_of(weights)), problem.k);
      problem.b.batch_strides = {detail::packed_elements(problem.b, problem.k, problem.n)};
    }
    return problem;
  }

  /// A layer of a common width: forward for a prompt, or the gradient of its weights.
  Problem everyday_product() {
    const auto width = [&] { return between(384, 6144, fraction() < 0.5 ? 128 : 256); };
    return fraction() < 0.5 ? dense(bf16, {between(100, 4000), width() * between(1, 5), width()}, 1, 1)
                            : dense(bf16, {width(), width(), between(1000, 40000)}, 1, 2);
  }

  /// Extents that are powers of two, or half as much again, which fill tiles and waves as few others do.
  Problem round_product() {
    const auto extent = [&](int least, int most) {
      return (fraction() < 0.75 ? std::int64_t{2} : 3) << (between_evenly(least, most) - 1);
    };
    const bool is_deep = fraction() < 0.2;
    return dense(bf16,
                 {extent(6, is_deep ? 9 : 12), extent(6, is_deep ? 9 : 12), is_deep ? extent(13, 16) : extent(6, 12)},
                 is_deep || fraction() < 0.6 ? 1 : extent(2, 8), fraction() < 0.5 ? 1 : -1);
  }

  /// Gives a forward product an epilogue, or inputs of eight bits.
  Problem varied(Problem problem) {
    if (problem.a.column_stride != 1) return problem;
    const std::int64_t way = between_evenly(0, 2);
    if (way == 0) {
      problem.a.type = problem.b.type = s8;
      problem.d.type = s32;
      return problem;
    }
    problem.epilogue.bias = Table::per_column(bf16, problem.n);
    problem.epilogue.post_ops = {way == 1 ? PostOp{Op::gelu_tanh}
                                          : PostOp{.op = Op::add, .operand = Table{problem.m, problem.n, problem.d}}};
    return problem;
  }

  /// Narrow weights as a backward pass meets them, or as a caller who has not packed them gives them.
  Problem through_weights() {
    Problem problem = layer(1, between(1, 8192));
    const DType type = std::array{u4, s8, e4m3}[static_cast<std::size_t>(between_evenly(0, 2))];
    const bool is_transposed = type == u4 || fraction() < 0.7;
    problem.b_is_constant = true;
    problem.b = is_transposed ? Layout::row_major(type, problem.n) : Layout::column_major(type, problem.k);
    if (type == u4 || (is_transposed && fraction() < 0.7))
      problem.b = detail::packed_layout(type, detail::cuda::weight_packing(bits_of(type)), problem.n).transposed();
    problem.b_quantization.scale = is_transposed ? Table::per_row(f32, problem.k) : Table::per_column(f32, problem.n);
    if (type == u4) {
      problem.b_quantization.scale = Table::per_block(bf16, problem.k, problem.n, 1, 128);
      problem.b_quantization.scale->layout = Layout::column_major(bf16, problem.k);
    }
    return problem;
  }

  /// Either product of a forward pass, from one token to many.
  Problem expert_layer() {
    const std::int64_t top_k = between(2, 9);
    const std::int64_t tokens = fraction() < 0.5 ? between(1, 128) : between(128, 16384);
    Problem problem = layer(between(8, 129, 8), tokens * top_k);
    problem.grouping = Grouping::m;
    problem.a.batch_strides = problem.d.batch_strides = {};
    if (fraction() < 0.5) {
      problem.a_stored_rows = tokens;
      problem.epilogue.gate.emplace();
    }
    return fraction() < 0.5 ? narrowed(problem) : problem;
  }

  /// The gradient of a gated layer's input, dense or by experts, or in FP8 that of a weight.
  Problem backward_product() {
    const bool has_experts = fraction() < 0.4;
    Problem problem = layer(has_experts ? between(8, 129, 8) : 1, between(512, has_experts ? 65536 : 16384, 128));
    if (has_experts) {
      problem.grouping = Grouping::m;
      problem.a.batch_strides = problem.d.batch_strides = {};
    }
    const bool is_of_weight = !has_experts && fraction() < 0.35;
    if (is_of_weight || fraction() < 0.4) {
      problem = in_fp8(problem, is_of_weight ? 1 : 128);
    } else {
      problem.b = Layout::row_major(bf16, problem.n, {problem.k * problem.n});
    }
    if (!is_of_weight) {
      problem.d.row_stride = 2 * problem.n;
      problem.epilogue.gate_gradient = GateGradient{{}, problem.d};
    }
    return problem;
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
  bool is_of_programs_;
  bool is_long_;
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
