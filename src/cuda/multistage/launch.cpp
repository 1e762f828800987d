#include "cuda/multistage/launch.hpp"

#include <algorithm>
#include <optional>

#include "cuda/common/alignment.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/lead.hpp"
#include "cuda/common/reduction.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/common/tile_order.hpp"
#include "cuda/common/workspace.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::multistage {
namespace {

class MultistageKernel final : public Kernel {
 public:
  MultistageKernel(Gpu& gpu, const Task& task, const Settings& settings)
      : hardware_(gpu.hardware()),
        function_(gpu.load(source_for(task, settings))),
        formula_(gpu, task),
        settings_(settings),
        triangle_(task.triangle),
        partial_pitch_(static_cast<unsigned>(Reduction::pitch(task))),
        resident_blocks_(gpu.hardware().multiprocessors * settings.blocks_per_multiprocessor) {
    // A launch that is skipped should be over in one wave.
    if (task.has_skip_flag) settings_.max_blocks = std::min(settings.max_blocks, resident_blocks_);
    if (settings.has_second_kernel()) reduction_.emplace(gpu, task, settings.max_blocks);
  }

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Shape& shape = settings_.shape;
    const std::int64_t k_tiles = divide_up(geometry.k, shape.tile.depth);
    HostParameters<Parameters> all;
    Parameters& parameters = all.own = {
        .product = strided_product(geometry, arguments),
        .schedule = order_tiles(geometry, shape.rows_in_d(shape.tile.m), shape.columns_in_d(shape.tile.n),
                                resident_blocks_, triangle_),
        .partials = {WorkspaceLayout::Region{}.in(arguments.workspace), static_cast<unsigned>(settings_.parts),
                     static_cast<unsigned>(geometry.m), partial_pitch_},
        .to_values = 0,
        .stores = stores_for(geometry),
        .skip_flag = skip_flag_of(arguments),
        .lead = {}};
    if (shape.gated != ungated) start_with_gates(parameters, arguments);
    parameters.schedule.k_tiles = static_cast<unsigned>(k_tiles);
    const int blocks =
        std::min(static_cast<int>(parameters.schedule.whole_tiles) * settings_.parts, settings_.max_blocks);
    parameters.lead = lead_for(hardware_, geometry, arguments, blocks);
    formula_.fill(all.formula, arguments);
    formula_.begin(geometry, arguments);
    const std::int64_t own_k_tiles = divide_up(k_tiles, settings_.parts);
    const int shared_bytes = std::max(settings_.shared_bytes(own_k_tiles), bytes_that_spread(blocks, own_k_tiles));
    function_.launch({blocks, shape.threads(), shared_bytes, settings_.cluster()}, &all, arguments.stream);
    if (reduction_) reduction_->run(geometry, arguments, parameters.partials);
  }

 private:
  void start_with_gates(Parameters& parameters, const Arguments& arguments) const {
    const Gated gated = settings_.shape.gated;
    Strided& input = gated == gated_a ? parameters.product.a : parameters.product.b;
    parameters.to_values = static_cast<const std::byte*>(input.data) - address(arguments.gate_factor);
    input.data = static_cast<std::byte*>(input.data) - parameters.to_values;
    if (gated == interleaved_b) input.column_stride = 1;
  }

  /// Under PDL, blocks go to whichever multiprocessors the kernel before leaves first, and fill those. So a long block,
  /// or one that others wait for, asks for so much shared memory that none takes more than its share. With room for two
  /// whole launches, one spreads evenly beside the last, unless a reduction comes between them.
  [[nodiscard]] int bytes_that_spread(int blocks, std::int64_t k_tiles) const {
    constexpr int least_k_tiles = 8;
    const auto share =
        static_cast<int>(divide_up(blocks, filled_by_clusters(hardware_.multiprocessors, settings_.cluster())));
    const int room = settings_.blocks_per_multiprocessor;
    const bool may_crowd = share <= room && (2 * share > room || reduction_);
    if (!hardware_.features.has_pdl || !may_crowd || (k_tiles < least_k_tiles && !settings_.reduces_in_cluster))
      return 0;
    constexpr int granule = 128;
    return (hardware_.shared_bytes + reserved_shared_bytes) / (share + 1) - reserved_shared_bytes + granule;
  }

  const Hardware& hardware_;
  Function function_;
  FormulaLaunch formula_;
  Settings settings_;
  Triangle triangle_;
  unsigned partial_pitch_;
  int resident_blocks_;
  std::optional<Reduction> reduction_;
};

}  // namespace

std::int64_t tile_count(const Task& task, const Shape& shape) {
  const int tile_m = shape.rows_in_d(shape.tile.m);
  const int tile_n = shape.columns_in_d(shape.tile.n);
  if (task.grouping != Grouping::none) return likely_tiles(task, tile_m, tile_n);
  const std::int64_t rows = divide_up(task.m, tile_m);
  const std::int64_t each =
      task.triangle == Triangle::none ? rows * divide_up(task.n, tile_n) : rows * (rows + 1) / 2 * (tile_m / tile_n);
  return each * task.batch.count();
}

Stores stores_for(const Geometry& geometry) {
  const Layout& d = geometry.d;
  const int length = stored_vector_length(bytes_of(d.type));
  const bool has_vectors = d.column_stride == 1 && geometry.grouping != Grouping::n && geometry.n % length == 0 &&
                           d.row_stride % length == 0 && d.alignment >= length * bytes_of(d.type);
  return !has_vectors ? of_elements : starts_on(sector_bytes, d) ? of_sectors : of_vectors;
}

std::size_t workspace_bytes(const Task& task, const Settings& settings) {
  return settings.has_second_kernel() ? one_region(Reduction::bytes(task, settings.parts)).bytes() : 0;
}

KernelSource source_for(const Task& task, const Settings& settings) {
  const Shape& shape = settings.shape;
  KernelSource source{.name = "multistage_product",
                      .constants = {{"a_type", task.a.type},
                                    {"b_type", task.b.type},
                                    {"c_type", task.c.type},
                                    {"d_type", task.d.type},
                                    {"accumulator_type", compute_type(task)},
                                    {"unit", shape.unit},
                                    {"weight_bits", shape.weight_bits},
                                    {"tile_m", shape.tile.m},
                                    {"tile_n", shape.tile.n},
                                    {"warp_m", shape.tile.warp_m},
                                    {"warp_n", shape.tile.warp_n},
                                    {"depth", shape.tile.depth},
                                    {"stages", shape.tile.stages},
                                    {"a_is_k_major", shape.a_source.is_k_major},
                                    {"b_is_k_major", shape.b_source.is_k_major},
                                    {"a_copy_bytes", shape.a_source.copy_bytes},
                                    {"b_copy_bytes", shape.b_source.copy_bytes},
                                    {"gated", shape.gated},
                                    {"conjugates_a", task.a.conjugate},
                                    {"conjugates_b", task.b.conjugate},
                                    {"accumulates_in_f16", settings.accumulates_in_f16},
                                    {"has_tall_f64_mma", settings.has_tall_f64_mma},
                                    {"reduces_in_cluster", settings.reduces_in_cluster},
                                    {"blocks_per_multiprocessor", settings.blocks_per_multiprocessor}},
                      .formula = formula_constants(task)};
  add_table_constants(task.formula, source.constants);
  return source;
}

std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings) {
  return std::make_unique<MultistageKernel>(gpu, task, settings);
}

}  // namespace gemmsmith::detail::cuda::multistage
