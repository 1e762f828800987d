// Math::int8: rows of A are quantised in blocks on their way in, and multiplied by the weights as integers.
//
//   for each band of rows                 quantised once, over the whole of k
//     for each strip of columns           its totals stay in L2
//       for each run of blocks along k    the strip's scales and zero points are widened
//         for each panel of the strip     packed into L1, and multiplied by every row of the band
//       the epilogue takes the strip
#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/catalog.hpp"
#include "cpu/cpu_kernel.hpp"
#include "cpu/groups/grouped_kernel.hpp"
#include "cpu/packed/blocking.hpp"
#include "cpu/runtime/scratch.hpp"
#include "support/format.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::int64_t quantized_rows = 256;
constexpr std::int64_t strip_columns = 128;
constexpr std::int64_t strip_stride = strip_columns + 16;  ///< So that rows fall in different cache sets.
constexpr std::int64_t run_steps = max_quantized_run * quantized_block;
constexpr std::int64_t widest_panel = 32;
/// A few rows of this length still fit the scratch.
constexpr std::int64_t max_quantized_depth = 131072;

/// A thread's scratch. The quantised band follows it.
struct alignas(64) StripScratch {
  float totals[quantized_rows * strip_stride];
  float scales[max_quantized_run * strip_stride];
  std::uint32_t corrections[max_quantized_run * strip_stride];
  std::byte panel[widest_panel * run_steps * sizeof(std::int16_t)];
  std::byte
      staged[widest_panel * (run_steps + 32) * sizeof(std::int16_t)];  ///< What is on its way to the band or the panel.
};

struct QuantizedSettings {
  const InstructionSet* set;
  int threads;
};

const QuantizedKernels& quantized_kernels_for(const InstructionSet& set, const Task& task) {
  return is_four_bits(task.b.type) ? set.kernels().by_nibbles : set.kernels().by_bytes;
}

StoredColumns stored_columns(const Input& b, const InputBlock& panel) {
  if (panel.rows == 0) return {};
  const int bits = bits_of(b.matrix.type);
  return {b.matrix.at(panel.row, panel.step), b.matrix.row_stride * bits / 8, panel.rows,
          divide_up(panel.depth * bits, 8)};
}

std::int64_t summed_blocks(const Input& b, const InputBlock& run) {
  // A zero point of another type may move a weight too far for a long sum.
  if (b.zero_point && b.zero_point->matrix.type != b.matrix.type) return 1;
  const std::int64_t group = b.group();
  const bool is_in_one_group = run.step % group + run.depth <= group;
  return divide_up(is_in_one_group ? run.depth : std::gcd(group, run.step), quantized_block);
}

class QuantizedProducts final : public RegionKernel {
 public:
  QuantizedProducts(const Task& task, const QuantizedSettings& settings)
      : RegionKernel(task, false, *settings.set->kernels().elementwise, settings.threads),
        kernels_(quantized_kernels_for(*settings.set, task)),
        transpose_words_(settings.set->microkernel(DType::f32, DType::f32, DType::f32)->transpose),
        threads_(settings.threads) {}

 private:
  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    compute_in_parts(geometry, arguments, threads_);
  }

  /// The region starts at step 0.
  void compute_region(const TileEpilogue& epilogue, const Arguments& /*arguments*/, const Region& region,
                      std::byte* scratch) const override {
    auto& own = *reinterpret_cast<StripScratch*>(scratch);
    std::byte* const band = scratch + sizeof own;
    const Input a = epilogue.a();
    const Input b = epilogue.b();
    const std::int64_t blocks = divide_up(region.depth, quantized_block);
    const std::int64_t row_bytes = (blocks * kernels_.block_bytes + 63) / 64 * 64 + 64;
    const std::int64_t room = std::int64_t{packing_scratch_bytes - sizeof own} / row_bytes / 8 * 8;
    const std::int64_t height = even_part(region.rows, std::min(quantized_rows, room), 8);
    const std::int64_t length = even_part(blocks, kernels_.run_blocks, 4) * quantized_block;
    const std::int64_t end = region.column + region.columns;
    const auto run_at = [&](std::int64_t column, std::int64_t step) {
      return InputBlock{column, std::min(strip_columns, end - column), step, std::min(length, region.depth - step)};
    };
    for (std::int64_t row = region.row; row < region.row + region.rows; row += height) {
      const std::int64_t rows = std::min(height, region.row + region.rows - row);
      for (std::int64_t index = 0; index < rows; ++index)
        quantize_row(a, {row + index, 1, 0, region.depth}, length, band + index * row_bytes, own);
      for (std::int64_t column = region.column; column < end; column += strip_columns) {
        const std::int64_t columns = std::min(strip_columns, end - column);
        std::fill_n(own.totals, rows * strip_stride, 0.0F);
        for (std::int64_t step = 0; step < region.depth; step += length) {
          multiply_run(b, run_at(column, step),
                       step + length < region.depth ? run_at(column, step + length) : run_at(column + columns, 0),
                       {rows, 0, 0, band + step / quantized_block * kernels_.block_bytes, row_bytes, own.panel,
                        own.scales, own.corrections, own.totals, strip_stride},
                       own);
        }
        epilogue.apply({{row, column, columns},
                        rows,
                        reinterpret_cast<std::byte*>(own.totals),
                        strip_stride * std::int64_t{sizeof(float)}});
      }
    }
  }

  /// Steps past the last are zeros, so the rest of a block of the panel may hold anything.
  void quantize_row(const Input& a, const InputBlock& row, std::int64_t length, std::byte* to,
                    StripScratch& own) const {
    auto* const values = reinterpret_cast<float*>(own.staged);
    for (std::int64_t step = 0; step < row.depth; step += length) {
      const std::int64_t steps = std::min(length, row.depth - step);
      const bool is_in_place = a.matrix.has_rows_of(DType::f32) && !a.has_tables() && steps % quantized_block == 0;
      if (!is_in_place) {
        a.read_rows(context().elementwise, {row.row, 1, step, steps}, DType::f32, own.staged, 0);
        std::fill(values + steps, values + round_up(steps, quantized_block), 0.0F);
      }
      kernels_.quantize(to + step / quantized_block * kernels_.block_bytes,
                        is_in_place ? a.matrix.at(a.stored_row(row.row), step) : own.staged,
                        divide_up(steps, quantized_block));
    }
  }

  /// `tiles` lie at the start of the strip. `next` is the run that follows, and may be empty.
  void multiply_run(const Input& b, const InputBlock& run, const InputBlock& next, QuantizedTiles tiles,
                    StripScratch& own) const {
    tiles.blocks = divide_up(run.depth, quantized_block);
    tiles.summed_blocks = summed_blocks(b, run);
    widen_tables(b, run, own);
    for (std::int64_t done = 0; done < run.rows; done += kernels_.columns) {
      if (is_four_bits(b.matrix.type)) {
        pack_nibbles(b, panel_of(run, done), own);
      } else {
        pack_bytes(b, panel_of(run, done), own);
        kernels_.sum_excesses(own.corrections + done, strip_stride, own.panel, tiles.blocks);
      }
      tiles.next = stored_columns(
          b, done + kernels_.columns < run.rows ? panel_of(run, done + kernels_.columns) : panel_of(next, 0));
      kernels_.multiply(tiles);
      tiles.scales += kernels_.columns;
      tiles.corrections += kernels_.columns;
      tiles.totals += kernels_.columns;
    }
  }

  [[nodiscard]] InputBlock panel_of(const InputBlock& run, std::int64_t first) const {
    return {run.row + first, std::min<std::int64_t>(kernels_.columns, run.rows - first), run.step, run.depth};
  }

  /// The spare columns of the last panel get scales of zero.
  void widen_tables(const Input& b, const InputBlock& run, StripScratch& own) const {
    const std::int64_t group = b.group();
    const auto columns = static_cast<std::size_t>(round_up(run.rows, kernels_.columns));
    for (std::int64_t step = run.step, first = 0; step < run.step + run.depth;
         step += quantized_block, first += strip_stride) {
      float* const scales = own.scales + first;
      std::uint32_t* const zero_points = own.corrections + first;
      if (step != run.step && step % group != 0) {
        std::copy_n(scales - strip_stride, columns, scales);
        std::copy_n(zero_points - strip_stride, columns, zero_points);
        continue;
      }
      std::fill_n(std::fill_n(scales, run.rows, 1.0F), columns - static_cast<std::size_t>(run.rows), 0.0F);
      if (b.scale) b.scale->transposed().read(context().elementwise, {step, run.row, run.rows}, scales);
      if (!is_four_bits(b.matrix.type)) continue;
      std::array<std::int16_t, strip_columns> given{};
      if (b.zero_point) b.zero_point->transposed().read(context().elementwise, {step, run.row, run.rows}, given.data());
      std::ranges::transform(given, zero_points,
                             [offset = b.matrix.type == DType::s4 ? 8 : 0](std::int16_t zero_point) {
                               const std::uint32_t half = static_cast<std::uint16_t>(zero_point + offset);
                               return half | half << 16U;
                             });
    }
  }

  /// Signed codes become unsigned ones, 8 higher.
  void pack_nibbles(const Input& b, const InputBlock& panel, StripScratch& own) const {
    const std::int64_t panel_row = kernels_.columns * 4;
    const std::int64_t words = panel.depth / 8;
    const auto [codes, stride, columns, bytes] = stored_columns(b, panel);
    transpose_words_({own.staged, panel_row, codes, stride, columns, words});
    const auto last_bytes = static_cast<std::size_t>(bytes - 4 * words);
    for (std::int64_t column = 0; column < columns && last_bytes != 0; ++column)
      std::memcpy(own.staged + words * panel_row + 4 * column, codes + column * stride + 4 * words, last_bytes);
    kernels_.split_nibbles(own.panel, own.staged, divide_up(panel.depth, quantized_block),
                           b.matrix.type == DType::s4 ? 0x88888888U : 0);
  }

  /// They become 16-bit integers, less their zero points.
  void pack_bytes(const Input& b, const InputBlock& panel, StripScratch& own) const {
    constexpr std::int64_t stride = sizeof own.staged / widest_panel;
    const Input unscaled{.matrix = b.matrix, .zero_point = b.zero_point};
    unscaled.read_rows(context().elementwise, panel, DType::s16, own.staged, stride);
    // The kernel adds weights to the codes of neighbouring steps, four at a time.
    const std::int64_t steps = round_up(panel.depth, 4);
    for (std::int64_t column = 0; column < panel.rows && steps != panel.depth; ++column)
      std::fill(own.staged + column * stride + 2 * panel.depth, own.staged + column * stride + 2 * steps, std::byte{});
    transpose_words_({own.panel, kernels_.columns * 4, own.staged, stride, panel.rows, steps / 2});
  }

  const QuantizedKernels& kernels_;
  void (*transpose_words_)(const Move&);
  int threads_;
};

class QuantizedFamily final : public Family {
 public:
  explicit QuantizedFamily(const InstructionSets& sets) : sets_(sets) {}

  [[nodiscard]] std::string_view name() const override { return "int8"; }
  [[nodiscard]] Features features() const override { return region_features; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (task.numerics.math != Math::int8)
      return "it needs the math mode int8, floats in A and integers of 4 or 8 bits in B";
    if (task.grouping != Grouping::none) return takes_single_groups;
    if (quantized_kernels_for(usual_set(sets_), task).multiply == nullptr) return "it needs AVX2 or AVX-512";
    if (compute_type(task) != DType::f32 || task.k > max_quantized_depth)
      return "it sums in f32, over a k of at most 131072";
    const auto splits_blocks = [](const Auxiliary& table) {
      return describes_an_input(table.role) && table.varies_along_k() && table.group_along_k() % quantized_block != 0;
    };
    if (!is_regular(task, false) || std::ranges::any_of(task.formula.auxiliaries, splits_blocks))
      return "B is not contiguous along k, in groups that are multiples of 32";
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const QuantizedKernels& kernels = quantized_kernels_for(usual_set(sets_), task);
    const auto rows = static_cast<double>(task.m);
    const auto columns = static_cast<double>(round_up(task.n, kernels.columns));
    // Packing a weight takes about as long as multiplying it by twelve rows.
    const double packing = 12 * static_cast<double>(divide_up(task.m, quantized_rows));
    const double each_step = (rows + packing) * columns / kernels.multiply_adds_per_cycle + rows;
    const double cycles =
        600 + static_cast<double>(task.batch.count()) * (static_cast<double>(task.k) * each_step + rows * columns);
    const int threads = threads_for(cycles, task.batch.count() * divide_up(std::max(task.m, task.n), region_part_step),
                                    request.limits.processors);
    candidates.push_back({.family = this,
                          .configuration = Configuration(QuantizedSettings{&usual_set(sets_), threads}),
                          .seconds = (cycles / threads + cycles_to_engage(threads)) / cycles_per_second});
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [set, threads] = configuration.as<QuantizedSettings>();
    return concat(set->name(), "-threads", threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<QuantizedProducts>(task, candidate.configuration.as<QuantizedSettings>());
  }

 private:
  const InstructionSets& sets_;
};

}  // namespace

std::unique_ptr<Family> make_quantized_family(const InstructionSets& sets) {
  return std::make_unique<QuantizedFamily>(sets);
}

}  // namespace gemmsmith::detail::cpu
