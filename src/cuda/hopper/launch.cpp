#include "cuda/hopper/launch.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <span>

#include "cuda/common/formula_launch.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/hopper/main_loops.hpp"
#include "cuda/hopper/source.hpp"
#include "cuda/hopper/tensor_map.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

/// A, or the transpose of B, in one run.
struct InputLines {
  const std::byte* data;
  Layout layout;
  std::int64_t count;
  bool is_cut;  ///< By groups.
  std::int64_t to_gates;
};

/// Only the maps that the launch uses are encoded.
void map_input(const InputLines& lines, const Geometry& geometry, const OperandTile& tile, std::span<TensorMap, 2> maps,
               MappedBatch& batch) {
  MappedOperand operand{.data = lines.data,
                        .layout = tile.is_k_major ? lines.layout : transposed(lines.layout),
                        .rows = tile.is_k_major ? lines.count : geometry.k,
                        .columns = tile.is_k_major ? geometry.k : lines.count,
                        .batch = geometry.batch,
                        .box_rows = tile.box_rows(),
                        .box_columns = k_tile_bytes / bytes_of(lines.layout.type),
                        .rounds_to_tf32 = lines.layout.type == DType::f32,
                        // It holds the next k-tile, or else lines that another block fetches at the same time.
                        .fetches_next_line = tile.is_k_major || !is_half(lines.layout.type),
                        .to_gates = lines.to_gates};
  const bool has_exact_edge = tile.is_k_major && !lines.is_cut;
  if (!has_exact_edge || lines.count >= operand.box_rows) encode(operand, maps[0], batch);
  operand.box_rows = static_cast<int>(lines.count) % operand.box_rows;
  if (has_exact_edge && operand.box_rows != 0) encode(operand, maps[1], batch);
}

MappedOperand output(Memory memory, const Geometry& geometry, const Shape& shape) {
  MappedOperand operand =
      shape.d_is_transposed
          ? MappedOperand{address(memory), transposed(geometry.d),  geometry.n, geometry.m,
                          geometry.batch,  shape.subtile_columns(), warp_rows}
          : MappedOperand{address(memory),        geometry.d, geometry.m, geometry.n, geometry.batch, warp_rows,
                          shape.subtile_columns()};
  if (geometry.grouping == Grouping::m) operand.slide = geometry.m * geometry.d.row_stride;
  if (geometry.grouping == Grouping::n || shape.widths.vary()) operand.slide = geometry.n * geometry.d.column_stride;
  return operand;
}

void describe_input(Parameters& parameters, const Shape& shape, const Geometry& geometry, const Arguments& arguments,
                    Input input) {
  const bool is_a = input == input_a;
  const std::byte* const data = address(is_a ? arguments.a : arguments.b);
  InputLines lines{.data = data,
                   .layout = is_a ? geometry.a : transposed(loaded_b(geometry.b, shape.is_interleaved)),
                   .count = is_a ? geometry.m : geometry.n,
                   .is_cut = geometry.grouping == (is_a ? Grouping::m : Grouping::n),
                   .to_gates = shape.copies_of(is_a) == 2 ? address(arguments.gate_factor) - data : 0};
  if (!is_a && shape.is_interleaved) {
    lines.data = address(arguments.gate_factor);
    lines.count *= 2;
  }
  MappedBatch& batch = is_a ? parameters.a_batch : parameters.b_batch;
  if (shape.gathered != input && lines.layout.packing == 0) {
    map_input(lines, geometry, is_a ? shape.a() : shape.b(), is_a ? parameters.a_maps : parameters.b_maps, batch);
    return;
  }
  const auto bytes = [&](std::int64_t elements) { return elements * facts(lines.layout.type).bits / 8; };
  std::ranges::transform(lines.layout.batch_strides, batch.strides, bytes);
  batch.to_gates = lines.to_gates;
  if (shape.gathered == input) {
    parameters.gathered = data;
    parameters.gathered_stride = static_cast<unsigned>(bytes(lines.layout.row_stride));
  } else {
    parameters.weights = data;
    parameters.weight_stride =
        bytes(shape.weight_form == transposed_weights ? lines.layout.column_stride : lines.layout.row_stride);
  }
}

void describe_inputs(Parameters& parameters, const Shape& shape, const Geometry& whole, const Arguments& arguments) {
  describe_input(parameters, shape, whole, arguments, input_a);
  describe_input(parameters, shape, whole, arguments, input_b);
  const Geometry geometry = typical_matrices(whole);
  const auto is_read_once = [&](const Layout& layout, std::int64_t lines, std::int64_t other_lines) {
    constexpr std::int64_t least_bits = std::int64_t{32} << 20;
    const std::int64_t least = least_bits / facts(layout.type).bits;
    // The blocks of a small, deep product read each line together, and its output is what should stay.
    const std::int64_t longest = std::max(lines, other_lines);
    if (longest <= 256 && geometry.k >= 8 * longest) return lines * geometry.k >= least / geometry.batch.count();
    const std::int64_t matrices = whole.grouping == Grouping::none ? 1 : geometry.batch.count();
    return other_lines <= (whole.grouping == Grouping::none ? 128 : 16) && lines > other_lines &&
           lines * geometry.k >= least / matrices;
  };
  parameters.a_is_read_once = is_read_once(geometry.a, geometry.m, geometry.n);
  parameters.b_is_read_once = is_read_once(geometry.b, geometry.n, geometry.m);
}

unsigned char prefetched_k_tiles(const Geometry& geometry, const Settings& settings, const Schedule& schedule) {
  const Shape& shape = settings.shape;
  // Of one worker's tile, the share that it prefetches in a k-tile.
  const auto share = [](int block_bytes, int tile, int blocks, std::int64_t lines, unsigned takers) {
    return block_bytes * std::min<double>(blocks, static_cast<double>(lines) / tile) / takers;
  };
  const double bytes =
      share(shape.a_bytes(), shape.tile_m, shape.cluster_m, geometry.m, schedule.tile_columns) +
      share(shape.stage_bytes() - shape.a_bytes(), shape.tile_n, shape.cluster_n, geometry.n, schedule.tile_rows);
  return static_cast<unsigned char>(
      std::min(0.5 + settings.prefetch_megabytes * 1e6 / (bytes * schedule.workers * shape.reduced_parts()), 255.0));
}

bool is_aligned(const void* data) { return reinterpret_cast<std::uintptr_t>(data) % max_alignment == 0; }

/// Whether an operand with D's size of element has contiguous lines, which lie as the store buffers' do, start on
/// multiples of 16 bytes and are less than 2 GiB apart.
bool starts_lines_on_runs(const Strided& operand, const Shape& shape) {
  const auto keeps_alignment = [&](long long stride) { return stride * shape.d_bytes % max_alignment == 0; };
  const long long stride = shape.d_is_transposed ? operand.column_stride : operand.row_stride;
  return (shape.d_is_transposed ? operand.row_stride : operand.column_stride) == 1 && is_aligned(operand.data) &&
         std::abs(stride) <= std::numeric_limits<int>::max() / shape.d_bytes && keeps_alignment(stride) &&
         std::ranges::all_of(operand.batch_strides, keeps_alignment);
}

class HopperKernel final : public Kernel {
 public:
  HopperKernel(Gpu& gpu, const Task& task, const Settings& settings, const Schedule& planned)
      : function_(gpu.load(source_for(task, settings))),
        formula_(gpu, task),
        settings_(settings),
        staged_(static_cast<unsigned>(staged_inputs(task) | staged_outputs(task))),
        slots_(planned.slot_count()),
        counters_(slots_ == 0 ? nullptr : &gpu.counters()),
        a_is_constant_(task.a_is_constant),
        b_is_constant_(task.b_is_constant),
        admits_next_early_(admits_next_early(task, settings, planned, gpu.hardware())) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Shape& shape = settings_.shape;
    HostParameters<Parameters> all;
    Parameters& parameters = all.own = {};
    parameters.schedule = schedule_for(geometry);
    parameters.m = static_cast<int>(geometry.m);
    parameters.n = static_cast<int>(geometry.n);
    parameters.k = static_cast<int>(geometry.k);
    parameters.wide_alpha = arguments.alpha.real();
    parameters.wide_beta = arguments.beta.real();
    parameters.alpha = static_cast<float>(arguments.alpha.real());
    parameters.beta = static_cast<float>(arguments.beta.real());
    parameters.is_batched = geometry.batch.count() > 1;
    parameters.reads_c = arguments.beta != 0.0;
    parameters.d_is_mapped = shape.may_store_by_tma() && has_aligned_output(geometry, shape);
    parameters.a_is_constant = a_is_constant_;
    parameters.b_is_constant = b_is_constant_;
    parameters.admits_next_early = admits_next_early_;
    parameters.prefetched_k_tiles = prefetched_k_tiles(geometry, settings_, parameters.schedule);
    parameters.eighth_of_tile_n = static_cast<unsigned char>(shape.tile_n / 8);
    parameters.stages = static_cast<unsigned char>(shape.stages);
    parameters.skip_flag = skip_flag_of(arguments);
    parameters.batch = extents_of(geometry.batch);
    parameters.c = strided(arguments.c, geometry.c);
    parameters.d = strided(arguments.d, geometry.d);
    if (shape.main_loop == cutting) {
      parameters.cut[0] = strided(arguments.a, geometry.a);
      parameters.cut[1] = strided(arguments.b, geometry.b);
    } else if (geometry.k != 0) {
      describe_inputs(parameters, shape, geometry, arguments);
    }
    if (parameters.d_is_mapped) encode(output(arguments.d, geometry, shape), parameters.d_map, parameters.d_batch);
    if (parameters.schedule.split_tiles != 0) {
      parameters.counters = counters_->acquire(arguments.stream, address(arguments.workspace));
      parameters.partial_sums = address(arguments.workspace) + CounterPool::slice_bytes;
    }
    const int blocks = static_cast<int>(parameters.schedule.workers) * shape.cluster();
    formula_.fill(all.formula, arguments);
    parameters.has_runs = staged_ != 0 && has_runs(geometry, all);
    formula_.begin(geometry, arguments);
    function_.launch({blocks, shape.threads(), shape.shared_bytes(), shape.cluster()}, &all, arguments.stream);
  }

 private:
  /// A product smaller than the planned one splits differently, and may not outgrow the workspace.
  [[nodiscard]] Schedule schedule_for(const Geometry& geometry) const {
    const Schedule schedule = make_schedule(geometry, settings_);
    if (schedule.slot_count() <= slots_) return schedule;
    Settings whole = settings_;
    whole.split = unsplit;
    return make_schedule(geometry, whole);
  }

  /// A plan promises no alignment of its auxiliary operands, so each run looks at theirs.
  [[nodiscard]] bool has_runs(const Geometry& geometry, const HostParameters<Parameters>& all) const {
    const Shape& shape = settings_.shape;
    bool has_all = settings_.triangle == Triangle::none && has_aligned_output(geometry, shape) &&
                   starts_lines_on_runs(all.own.d, shape);
    for (unsigned left = staged_; left != 0; left &= left - 1) {
      const FormulaEntry& entry = all.formula.entries[std::countr_zero(left)];
      has_all = has_all && starts_lines_on_runs(entry.strided, shape) && is_aligned(entry.twin_data);
    }
    return has_all;
  }

  Function function_;
  FormulaLaunch formula_;
  Settings settings_;
  unsigned staged_;  ///< A bit for each auxiliary operand that passes through the store buffers.
  unsigned slots_;
  CounterPool* counters_;
  bool a_is_constant_;
  bool b_is_constant_;
  bool admits_next_early_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings) {
  return std::make_unique<HopperKernel>(gpu, task, settings, make_schedule(task, settings));
}

}  // namespace gemmsmith::detail::cuda::hopper
