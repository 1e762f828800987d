#include "cuda/convert/fast_quantizers.hpp"

#include <algorithm>
#include <bit>

#include "cuda/common/strided_operands.hpp"
#include "cuda/convert/device/fast_quantizing.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr std::int64_t max_count = std::int64_t{1} << 30;

/// A quantisation, turned so that the source's rows are its contiguous lines.
struct Turned {
  const Conversion& given;
  bool keeps_rows = given.runs_along_rows();
  std::int64_t rows = keeps_rows ? given.rows : given.columns;
  std::int64_t columns = keeps_rows ? given.columns : given.rows;
  std::int64_t group_rows = std::min(keeps_rows ? given.group_rows() : given.group_columns(), rows);
  std::int64_t group_columns = std::min(keeps_rows ? given.group_columns() : given.group_rows(), columns);
  Layout from = turn(given.from);
  Layout to = turn(given.to);
  Layout scales = turn(given.scale.value_or(Auxiliary{}).layout);

  [[nodiscard]] Layout turn(const Layout& layout) const { return keeps_rows ? layout : transposed(layout); }
  [[nodiscard]] QuantizedOutput output() const {
    return {strided(given.destination, to), strided(given.scales, scales)};
  }
};

/// Whether each run of the rows is one load or store, or two.
bool has_whole_runs(const Layout& layout, ConstMemory memory) {
  const int bytes = std::min(quantized_run * bytes_of(layout.type), max_alignment);
  const auto keeps_alignment = [&](std::int64_t stride) { return stride_alignment(stride, layout.type) >= bytes; };
  return layout.packing == 0 && !layout.pointer_array && layout.column_stride == 1 &&
         keeps_alignment(layout.row_stride) && std::ranges::all_of(layout.batch_strides, keeps_alignment) &&
         reinterpret_cast<std::uintptr_t>(address(memory)) % static_cast<unsigned>(bytes) == 0;
}

bool is_fast(const Turned& job) {
  const Conversion& given = job.given;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (given.batch[index] > 1 && job.scales.batch_strides[index] == 0) return false;
  }
  return given.scale && !given.zero_point && (is_half(job.from.type) || job.from.type == DType::f32) &&
         (is_fp8(job.to.type) || job.to.type == DType::s8) && job.columns % quantized_run == 0 &&
         std::min(job.rows, job.columns) > 0 && std::max(job.rows, job.columns) <= max_count &&
         has_whole_runs(job.from, given.source);
}

unsigned threads_for(std::int64_t elements, std::int64_t each) {
  return std::bit_ceil(static_cast<unsigned>(divide_up(elements, each)));
}

/// The threads that share a group.
struct Team {
  const Turned& job;
  bool spans_rows = job.group_rows > 1;
  std::int64_t elements = job.group_rows * job.group_columns;
  /// More to a thread spread the cost of choosing a scale, and keep more loads in flight.
  int runs = elements <= 32 || (spans_rows && job.rows <= 32) ? 2 : elements <= 16384 ? 4 : 8;
  /// Eight runs of f32 leave registers for only half as many.
  int max_threads = runs * bytes_of(job.from.type) > 16 ? max_team / 2 : max_team;
  unsigned across = threads_for(job.group_columns, spans_rows ? quantized_run : runs* quantized_run);
  std::int64_t threads = std::int64_t{across} * threads_for(job.group_rows, runs);
  std::int64_t bands = divide_up(job.rows, job.group_rows);
  std::int64_t groups_in_band = divide_up(job.columns, job.group_columns);
  std::int64_t groups = bands * groups_in_band * job.given.batch.count();
};

std::optional<TileGroups> groups_in_tile(const Turned& job) {
  const bool spans_rows = job.group_rows == std::min<std::int64_t>(quantized_tile, job.rows);
  const bool spans_columns = job.group_columns == std::min<std::int64_t>(quantized_tile, job.columns);
  if (spans_rows && spans_columns) return whole_tile;
  if (spans_columns && job.group_rows == 1) return each_row;
  if (spans_rows && job.group_columns == 1) return each_column;
  return std::nullopt;
}

std::int64_t tiles_of(const Turned& job) {
  return divide_up(job.rows, quantized_tile) * divide_up(job.columns, quantized_tile) * job.given.batch.count();
}

bool fits_tiles(const Turned& job) {
  return is_fast(job) && groups_in_tile(job) && tiles_of(job) <= max_count &&
         (has_whole_runs(job.to, job.given.destination) || has_whole_runs(transposed(job.to), job.given.destination));
}

}  // namespace

std::optional<KernelSource> team_quantizer_source(const Conversion& conversion) {
  const Turned job{conversion};
  if (!is_fast(job) || job.group_columns % quantized_run != 0 || !has_whole_runs(job.to, conversion.destination))
    return std::nullopt;
  const Team team{job};
  if (team.threads > team.max_threads || team.groups > max_count) return std::nullopt;
  return KernelSource{"quantize_by_teams",
                      {{"from_type", job.from.type},
                       {"to_type", job.to.type},
                       {"scale_type", job.scales.type},
                       {"scale_grid", conversion.scale_grid()},
                       {"runs", team.runs},
                       {"max_threads", team.max_threads},
                       {"spans_rows", team.spans_rows}}};
}

void quantize_by_teams(const Function& function, const Conversion& conversion, void* stream) {
  constexpr std::int64_t least_threads = 128;
  const Turned job{conversion};
  const Team team{job};
  const std::int64_t threads = std::max(team.threads, least_threads);
  const auto narrow = [](std::int64_t count) { return static_cast<unsigned>(count); };
  const TeamQuantizing parameters{.from = strided(conversion.source, job.from),
                                  .to = job.output(),
                                  .batch = extents_of(conversion.batch),
                                  .rows = narrow(job.rows),
                                  .columns = narrow(job.columns),
                                  .group_rows = narrow(job.group_rows),
                                  .group_columns = narrow(job.group_columns),
                                  .bands = narrow(team.bands),
                                  .groups_in_band = narrow(team.groups_in_band),
                                  .groups = narrow(team.groups),
                                  .team_bits = narrow(std::countr_zero(narrow(team.threads))),
                                  .across_bits = narrow(std::countr_zero(team.across))};
  function.launch({static_cast<int>(divide_up(team.groups, threads / team.threads)), static_cast<int>(threads)},
                  &parameters, stream);
}

std::optional<KernelSource> matrix_quantizer_source(const Conversion& conversion) {
  const Turned job{conversion};
  if (!is_fast(job) || conversion.batch.count() != 1 || conversion.grouping != Grouping::none ||
      job.group_rows != job.rows || job.group_columns != job.columns ||
      !has_whole_runs(job.to, conversion.destination) || job.rows * job.columns / quantized_run > max_count)
    return std::nullopt;
  return KernelSource{"quantize_matrix",
                      {{"from_type", job.from.type},
                       {"to_type", job.to.type},
                       {"scale_type", job.scales.type},
                       {"scale_grid", conversion.scale_grid()}}};
}

void quantize_matrix(const Function& function, const Conversion& conversion, const Hardware& hardware,
                     CounterPool& counters, void* stream) {
  constexpr int usual_threads = 256;
  constexpr int resident_blocks = 4;
  const Turned job{conversion};
  const std::int64_t runs = job.rows * job.columns / quantized_run;
  const bool is_one_row = job.from.row_stride == job.columns && job.to.row_stride == job.columns;
  const int cluster = hardware.features.has_clusters ? max_cluster : 1;
  const bool fits_cluster = runs <= std::int64_t{cluster} * max_team * runs_in_stretch;
  const int threads = std::max(
      usual_threads, fits_cluster ? static_cast<int>(threads_for(runs, std::int64_t{cluster} * runs_in_stretch)) : 0);
  const auto stretches = static_cast<int>(divide_up(runs, threads * runs_in_stretch));
  MatrixQuantizing parameters{.from = strided(conversion.source, job.from),
                              .to = job.output(),
                              .counters = fits_cluster ? nullptr : counters.acquire(stream, nullptr),
                              .runs_in_row = static_cast<unsigned>(is_one_row ? runs : job.columns / quantized_run),
                              .runs = static_cast<unsigned>(runs),
                              .stretches = static_cast<unsigned>(stretches),
                              .pass = fits_cluster ? does_both : finds_scale};
  if (!fits_cluster) {
    const int finders = std::min(stretches, resident_blocks * hardware.multiprocessors);
    function.launch({parameters.counters == nullptr ? 1 : finders, threads}, &parameters, stream);
    parameters.pass = writes_codes;
  }
  function.launch({.blocks = stretches, .threads = threads, .cluster = fits_cluster ? stretches : 1}, &parameters,
                  stream);
}

std::optional<KernelSource> tile_quantizer_source(const Conversion& first, const Conversion* second) {
  const Turned one{first};
  const Turned other{second == nullptr ? first : *second};
  if (!fits_tiles(one) || !fits_tiles(other)) return std::nullopt;
  return KernelSource{"quantize_tiles",
                      {{"from_type", one.from.type},
                       {"first_type", one.to.type},
                       {"first_scale_type", one.scales.type},
                       {"first_scale_grid", first.scale_grid()},
                       {"first_groups", groups_in_tile(one).value_or(whole_tile)},
                       {"first_is_transposed", one.to.column_stride != 1},
                       {"second_type", second == nullptr ? -1 : static_cast<int>(other.to.type)},
                       {"second_scale_type", other.scales.type},
                       {"second_scale_grid", other.given.scale_grid()},
                       {"second_groups", groups_in_tile(other).value_or(whole_tile)},
                       {"second_is_transposed", other.to.column_stride != 1}}};
}

void quantize_tiles(const Function& function, const Conversion& first, const Conversion* second, void* stream) {
  const Turned job{first};
  const TileQuantizing parameters{
      .from = strided(first.source, job.from),
      .to = {job.output(), second == nullptr ? QuantizedOutput{} : Turned{*second}.output()},
      .batch = extents_of(first.batch),
      .rows = static_cast<unsigned>(job.rows),
      .columns = static_cast<unsigned>(job.columns),
      .tiles_down = static_cast<unsigned>(divide_up(job.rows, quantized_tile)),
      .tiles_across = static_cast<unsigned>(divide_up(job.columns, quantized_tile))};
  function.launch({static_cast<int>(tiles_of(job)), tile_quantizing_threads}, &parameters, stream);
}

}  // namespace gemmsmith::detail::cuda
