#include "cuda/convert/converter.hpp"

#include <algorithm>
#include <bit>

#include "cuda/common/pass.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/convert/device/convert_matrix.hpp"
#include "cuda/convert/fast_quantizers.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr int copied_run = 4;

/// How many neighbours a thread quantises at once.
int run_length(const Conversion& conversion) {
  if (!conversion.scale || is_four_bits(conversion.to.type)) return 1;
  const bool along_rows = conversion.runs_along_rows();
  const int length = max_alignment / bytes_of(conversion.from.type);
  const auto has_aligned_runs = [&](const Layout& layout, ConstMemory memory) {
    const Layout lines = along_rows ? layout : transposed(layout);
    const auto is_whole = [&](std::int64_t elements) { return elements % length == 0; };
    return layout.packing == 0 && lines.column_stride == 1 && is_whole(lines.row_stride) &&
           std::ranges::all_of(lines.batch_strides, is_whole) &&
           reinterpret_cast<std::uintptr_t>(address(memory)) % static_cast<unsigned>(length * bytes_of(layout.type)) ==
               0;
  };
  const bool has_whole_runs = (along_rows ? conversion.columns : conversion.rows) % length == 0 &&
                              (along_rows ? conversion.group_columns() : conversion.group_rows()) % length == 0;
  return has_whole_runs && has_aligned_runs(conversion.from, conversion.source) &&
                 has_aligned_runs(conversion.to, conversion.destination)
             ? length
             : 1;
}

/// Groups that are few and large are cut into shares, so that they fill the GPU.
Groups groups_of(const Conversion& conversion, const Layout& scales, int run, std::int64_t max_blocks) {
  constexpr std::int64_t runs_per_thread = 2;
  constexpr std::int64_t least_runs_in_share = std::int64_t{16} * conversion_threads;
  Batch own = conversion.batch;
  Batch shared = conversion.batch;
  for (std::size_t index = 0; index < max_batch_rank; ++index)
    (scales.batch_strides[index] == 0 ? own : shared).extents[index] = 1;
  const std::int64_t down = divide_up(conversion.rows, conversion.group_rows());
  const std::int64_t across = divide_up(conversion.columns, conversion.group_columns());
  const std::int64_t count = own.count() * down * across;
  const std::int64_t runs = shared.count() * std::min(conversion.group_rows(), conversion.rows) *
                            std::min(conversion.group_columns(), conversion.columns) / run;
  const bool has_counters = 3 * count <= std::int64_t{CounterPool::slice_words};
  const std::int64_t shares = has_counters ? std::min(runs / least_runs_in_share, max_blocks / count) : 1;
  const bool along_rows = conversion.runs_along_rows();
  return {.own_batch = extents_of(own),
          .shared_batch = extents_of(shared),
          .shared_matrices = shared.count(),
          .count = count,
          .along_lines = along_rows ? across : down,
          .across_lines = along_rows ? down : across,
          .team = std::bit_floor(
              static_cast<unsigned>(std::clamp<std::int64_t>(runs / runs_per_thread, 1, conversion_threads))),
          .shares = static_cast<unsigned>(std::max<std::int64_t>(shares, 1)),
          .counters = nullptr};
}

ConversionParameters parameters_of(const Conversion& conversion, int run, int max_blocks) {
  return {.pass = ConversionPass::copy,
          .along_rows = conversion.runs_along_rows(),
          .rows = conversion.rows,
          .columns = conversion.columns,
          .stored_rows = conversion.stored_rows(),
          .stored_columns = conversion.stored_columns(),
          .matrices = conversion.batch.count(),
          .batch = extents_of(conversion.batch),
          .from = strided(conversion.source, conversion.from),
          .to = strided(conversion.destination, conversion.to),
          .from_packing = conversion.from.packing,
          .to_packing = conversion.to.packing,
          .group_rows = conversion.group_rows(),
          .group_columns = conversion.group_columns(),
          .scales = strided(conversion.scales, conversion.scale.value_or(Auxiliary{}).layout),
          .zero_points = strided(conversion.zero_points, conversion.zero_point.value_or(Auxiliary{}).layout),
          .groups = conversion.scale ? groups_of(conversion, conversion.scale->layout, run, max_blocks) : Groups{},
          .cut = {conversion.grouping == Grouping::none ? nullptr
                                                        : reinterpret_cast<const int*>(address(conversion.group_ends)),
                  static_cast<unsigned>(conversion.groups), conversion.grouping == Grouping::m}};
}

KernelSource source_with_run(const Conversion& conversion, int run) {
  const auto type_of = [](const std::optional<Auxiliary>& table) {
    return table ? static_cast<int>(table->layout.type) : -1;
  };
  return {"convert_matrix",
          {{"from_type", conversion.from.type},
           {"to_type", conversion.to.type},
           {"from_is_packed", conversion.from.packing != 0},
           {"to_is_packed", conversion.to.packing != 0},
           {"scale_type", type_of(conversion.scale)},
           {"scale_grid", conversion.scale_grid()},
           {"zero_point_type", type_of(conversion.zero_point)},
           {"copied_run", copied_run},
           {"run", run}}};
}

class Converter {
 public:
  Converter(Gpu& gpu, const Conversion& planned, int run)
      : function_(gpu.load(source_with_run(planned, run))),
        run_(run),
        max_blocks_(16 * gpu.hardware().multiprocessors),
        counters_(parameters_of(planned, run, max_blocks_).groups.shares > 1 ? &gpu.counters() : nullptr) {}

  void operator()(const Conversion& conversion, void* stream) const {
    ConversionParameters parameters = parameters_of(conversion, run_, max_blocks_);
    Groups& groups = parameters.groups;
    if (counters_ != nullptr) groups.counters = counters_->acquire(stream, nullptr);
    if (groups.counters == nullptr) groups.shares = 1;
    const auto launch = [&](ConversionPass pass) {
      parameters.pass = pass;
      const std::int64_t threads =
          pass == ConversionPass::copy
              ? divide_up(parameters.matrices * parameters.stored_rows * parameters.stored_columns, copied_run)
              : groups.count * groups.shares * groups.team;
      const std::int64_t blocks = std::min<std::int64_t>(divide_up(threads, conversion_threads), max_blocks_);
      function_.launch({static_cast<int>(blocks), conversion_threads}, &parameters, stream);
    };
    if (groups.count == 0) {
      launch(ConversionPass::copy);
    } else if (groups.shares == 1 && parameters.to_packing == 0) {
      launch(ConversionPass::both);
    } else {
      launch(ConversionPass::tables);
      launch(parameters.to_packing == 0 ? ConversionPass::values : ConversionPass::copy);
    }
  }

 private:
  Function function_;
  int run_;
  int max_blocks_;
  CounterPool* counters_;
};

}  // namespace

KernelSource converter_source(const Conversion& conversion) {
  return source_with_run(conversion, run_length(conversion));
}

std::unique_ptr<Kernel> make_converter(Gpu& gpu, const Conversion& conversion) {
  if (const auto source = team_quantizer_source(conversion))
    return make_pass(
        [=, function = gpu.load(*source)](void* stream) { quantize_by_teams(function, conversion, stream); });
  if (const auto source = tile_quantizer_source(conversion, nullptr))
    return make_pass(
        [=, function = gpu.load(*source)](void* stream) { quantize_tiles(function, conversion, nullptr, stream); });
  if (const auto source = matrix_quantizer_source(conversion)) {
    return make_pass([=, &gpu, &counters = gpu.counters(), function = gpu.load(*source)](void* stream) {
      quantize_matrix(function, conversion, gpu.hardware(), counters, stream);
    });
  }
  return make_pass([=, converter = Converter(gpu, conversion, run_length(conversion))](void* stream) {
    converter(conversion, stream);
  });
}

Quantizer load_quantizer(Gpu& gpu, Conversion planned) {
  planned.destination.offset = static_cast<std::size_t>(planned.to.alignment);
  // Runs down the columns would not survive a smaller number of rows.
  return Converter(gpu, planned, planned.runs_along_rows() ? run_length(planned) : 1);
}

std::unique_ptr<Kernel> make_double_converter(Gpu& gpu, const Conversion& first, const Conversion& second) {
  const auto source = tile_quantizer_source(first, &second);
  if (!source) return nullptr;
  return make_pass(
      [=, function = gpu.load(*source)](void* stream) { quantize_tiles(function, first, &second, stream); });
}

}  // namespace gemmsmith::detail::cuda
