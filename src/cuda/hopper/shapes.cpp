#include "cuda/hopper/shapes.hpp"

#include <algorithm>

#include "cuda/common/alignment.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/hopper/main_loops.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

Widths widths_of(const Task& task, const Variant& variant, int tile_n) {
  // A block's share of B is whole swizzle patterns of eight lines. Contiguous lines start on sectors, rows of D on 16
  // bytes, and the instruction for integers has widths in sixteens.
  const bool is_k_major = has_aligned_rows(transposed(task.b));
  const int step = std::max(8 * (is_k_major ? variant.cluster.m : 2),
                            is_integer(task.b.type) || bytes_of(task.d.type) == 1 ? 16 : 8);
  const auto narrow = [](auto number) { return static_cast<short>(number); };
  if (!variant.tile.narrows) return {narrow(tile_n), narrow(tile_n), 8};
  return {narrow(round_up(least_width(variant.tile), step)), narrow(tile_n), narrow(step)};
}

/// All but the stages and the store buffers.
Shape outline_of(const Task& task, MainLoop main_loop, const Variant& variant) {
  using enum Consumers;
  const auto& [tile, cluster, occupancy] = variant;
  const std::optional<NormalGate>& gate = task.formula.gate;
  const Input gated = !gate ? no_input : gate->is_of_a ? input_a : input_b;
  const int tile_n = gated == input_b ? tile.n / 2 : tile.n;
  Shape shape{
      .tile_m = tile.m,
      .tile_n = tile_n,
      .consumers = tile.consumers == one ? tile.k_slices : 2,
      .k_slices = tile.k_slices,
      .cluster_m = cluster.m,
      .cluster_n = cluster.n,
      .cluster_k = cluster.k,
      .stages = 0,
      .store_buffers = 0,
      .max_subtile_columns = 64,
      .d_bytes = bytes_of(task.d.type),
      .cached_auxiliaries = cached_auxiliaries(task),
      .weight_bits = main_loop == mixed_input ? facts(task.a.type).bits : 0,
      .cutters = main_loop != cutting ? 0
                 : occupancy == 1     ? 256
                                      : 128,
      .main_loop = main_loop,
      .is_pingpong = tile.consumers == pingpong,
      .reallocates_registers = false,
      .a_is_k_major = main_loop == cutting || task.a.packing != 0 || has_aligned_rows(task.a),
      .b_is_k_major = main_loop == cutting || (!has_interleaved_gates(task) && has_aligned_rows(transposed(task.b))),
      .d_is_transposed = tile_n >= 32 && task.d.row_stride == 1 && task.d.column_stride != 1,
      .staged_inputs = static_cast<unsigned char>(count_bits(staged_inputs(task))),
      .staged_outputs = static_cast<unsigned char>(count_bits(staged_outputs(task)) * (gate ? 2 : 1)),
      .weight_form = main_loop == mixed_input ? weight_form_of(task) : packed_weights,
      .gated = gated,
      .is_interleaved = has_interleaved_gates(task),
      .gathered = task.a_stored_rows != 0      ? input_a
                  : task.b_stored_columns != 0 ? input_b
                                               : no_input,
      .a_scale_lines = static_cast<short>(scale_lines(task, true, tile.m)),
      .b_scale_lines = static_cast<short>(scale_lines(task, false, tile_n)),
      .groups = static_cast<short>(task.grouping == Grouping::none ? 0 : task.batch[0]),
      .widths = widths_of(task, variant, tile_n),
      .pool_kibibytes = 0};
  const int accumulators = shape.accumulators_per_thread();
  const int most_without = main_loop == cutting ? 32 : main_loop == plain && task.formula.is_empty() ? 64 : 48;
  shape.reallocates_registers = shape.consumers == 2 && accumulators > most_without;
  return shape;
}

/// Whether the parts that serve gates, gathering, groups, narrow weights and output scales can work in this shape.
bool suits_features(const Task& task, const Shape& shape) {
  const int accumulators = shape.accumulators_per_thread();
  // Two sets of scales in groups of 16 take the registers of 32 accumulators.
  const int most_gated = shape.main_loop == mixed_input && group_along_k(task.formula, Role::a_scale) == 16 ? 96 : 128;
  if (shape.gated == input_a && (shape.row_blocks() > 1 || accumulators > most_gated)) return false;
  if (shape.gated == input_b &&
      (accumulators > 128 || shape.b().lines % (shape.b_is_k_major ? 8 : wgmma_rows) != 0 || shape.tile_n % 8 != 0))
    return false;
  if (shape.main_loop == promoted && shape.tile_n > 192) return false;
  if (shape.gathered != no_input) {
    constexpr int most_lines_for_a_thread = 16;
    const OperandTile lines = shape.gathered == input_a ? shape.a() : shape.b();
    if (lines.multicast_blocks > 1 || 8 * lines.lines > most_lines_for_a_thread * shape.copiers()) return false;
  }
  if (task.grouping != Grouping::none && (accumulators > 128 || shape.multicast_blocks() > 2)) return false;
  if (task.grouping == Grouping::k && shape.reduced_parts() > 1) return false;
  if (shape.main_loop == mixed_input && shape.weight_form == plain_weights && shape.tile_n > 32) return false;
  if (shape.weight_form == plain_transposed_weights && shape.tile_m != shape.a().group_lines) return false;
  // A subtile is as wide as an output scale's group, and leaves no registers for another.
  return task.formula.find(Role::output_scale) == nullptr ||
         (shape.tile_n == k_tile_bytes && shape.row_blocks() == 1 && !shape.d_is_transposed);
}

/// Narrows the subtiles for what registers and shared memory must hold besides.
void limit_subtiles(Shape& shape, const Task& task, int occupancy) {
  const int accumulators = shape.accumulators_per_thread();
  const bool has_free_registers =
      shape.staged_outputs == 0 &&
      (shape.main_loop == plain || (shape.main_loop == promoted && task.formula.operations() <= 3));
  // The formula is unrolled over a subtile, and its operands need registers.
  if (accumulators > 128 || occupancy > (shape.widths.vary() ? 1 : 2) ||
      (accumulators == 128 && (!has_free_registers || is_integer(task.d.type) || shape.d_is_transposed)))
    shape.max_subtile_columns = 32;
  // Whole groups of lines make its stages large, and this leaves room for a fifth up to three groups.
  if (shape.widths.vary() && accumulators == 128 && !shape.b_is_k_major) shape.max_subtile_columns = 32;
  if (task.formula.either_gate()) shape.max_subtile_columns = 32;
  if (task.formula.operations() > 6) shape.max_subtile_columns = 16;
  if (shape.main_loop == mixed_input && accumulators >= 96)
    shape.max_subtile_columns = 32 / shape.d_bytes;  // Leaves room for a stage.
  if (shape.main_loop == cutting)
    shape.max_subtile_columns = std::min(shape.max_subtile_columns, 128 / shape.d_bytes / occupancy);
}

/// Gives the shape as many stages as fit in `shared_bytes`, and store buffers in what is left.
void share_out_memory(Shape& shape, const Task& task, int occupancy, int shared_bytes) {
  const bool streams = shape.staged_inputs != 0;
  limit_subtiles(shape, task, occupancy);
  const auto stages_with = [&](int buffers) {
    shape.store_buffers = buffers;
    const int reduction_bytes = shape.widths.vary() ? shape.reduction_buffer_bytes() : 0;
    return std::min(max_stages, (shared_bytes - shape.shared_bytes() - reduction_bytes) /
                                    (shape.stage_bytes() + shape.scale_bytes(true) + shape.scale_bytes(false) + 16));
  };
  const bool scales_output = task.formula.find(Role::output_scale) != nullptr;
  if (scales_output) shape.max_subtile_columns = k_tile_bytes;
  // Staged inputs wait in the store buffers: all of them if there is room, else four small subtiles at a
  // time.
  int stages = stages_with(streams ? std::max(shape.subtiles(), 2) : 2);
  if (scales_output) {
    if (stages < 4 && !streams) stages = stages_with(1);
  } else if (!streams && stages < (shape.main_loop == cutting ? 2 : 4) &&
             shape.groups + shape.staged_outputs + shape.cache_bytes() != 0) {
    // One more stage is then worth more than wide subtiles.
    const int wide = shape.max_subtile_columns;
    shape.max_subtile_columns = wide / 2;
    if (stages_with(2) > stages && shape.subtile_columns() >= 16) {
      stages = stages_with(2);
    } else {
      shape.max_subtile_columns = wide;
    }
  } else if (streams && stages < 4) {
    shape.max_subtile_columns = std::min(shape.max_subtile_columns, 64 / shape.d_bytes);
    stages = stages_with(4);
  }
  if (shape.widths.vary()) {
    constexpr int barrier_bytes = 16 * max_stages;
    shape.pool_kibibytes = static_cast<unsigned char>((shared_bytes - shape.shared_bytes() - barrier_bytes) / 1024);
    shape = shape.with_width(shape.tile_n);
    return;
  }
  shape.stages = stages - stages % shape.k_slices;  // So that each stage has one consumer.
  const int spare = (shared_bytes - shape.shared_bytes()) / (4 * shape.consumers * shape.buffer_bytes());
  shape.store_buffers = std::clamp(shape.subtiles(), shape.store_buffers, shape.store_buffers + std::max(spare, 0));
}

/// Whether the kernel would work, and not spill.
bool is_viable(const Task& task, const Shape& shape, int occupancy) {
  constexpr int max_reduction_buffer_bytes = 48 << 10;
  // A cutting producer holds in registers what further stages would.
  if (shape.main_loop == cutting) return shape.stages >= 2;
  // Its epilogue in 64-bit integers would spill.
  if (shape.widths.vary() && shape.row_blocks() > 1 && task.d.type == DType::s32) return false;
  const bool is_cramped =
      occupancy > 1 &&
      (shape.reallocates_registers || shape.stages < (shape.main_loop == mixed_input ? 3 : 4) ||
       (occupancy > 2 && task.formula.gate && (shape.weight_form == plain_weights || shape.tile_n > 16)) ||
       occupancy * shape.threads() > 1024);
  const bool splits_badly = shape.reduced_parts() > 1 && (shape.is_pingpong || shape.stages < 3 * shape.k_slices ||
                                                          shape.reduction_buffer_bytes() > max_reduction_buffer_bytes);
  // Boxes are whole swizzle patterns of eight rows, and at least 16 bytes wide.
  const bool has_bad_boxes = shape.b().box_rows() % 8 != 0 || shape.b().lines % shape.cluster_m != 0 ||
                             shape.subtile_columns() * shape.d_bytes < 16;
  return shape.stages >= 3 && !is_cramped && !splits_badly && !has_bad_boxes;
}

}  // namespace

std::optional<Shape> make_shape(const Task& task, MainLoop main_loop, const Variant& variant,
                                const Hardware& hardware) {
  const auto& [tile, cluster, occupancy] = variant;
  if (task.triangle != Triangle::none && tile.m * cluster.m % (tile.n * cluster.n) != 0) return std::nullopt;
  Shape shape = outline_of(task, main_loop, variant);
  if (!suits_features(task, shape)) return std::nullopt;
  share_out_memory(shape, task, occupancy,
                   (hardware.shared_bytes + reserved_shared_bytes) / occupancy - reserved_shared_bytes);
  return is_viable(task, shape, occupancy) ? std::optional(shape) : std::nullopt;
}

}  // namespace gemmsmith::detail::cuda::hopper
