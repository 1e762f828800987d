#include "cpu/cpu_kernel.hpp"

#include <cstring>
#include <numeric>

#include "cpu/mirror.hpp"
#include "cpu/runtime/openmp.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// The accumulators along k of the rows of `rows`, into a row of `output`.
template <class Value>
void sum_rows(const ElementwiseKernels& kernels, const Input& input, std::int64_t depth, const Matrix& output,
              const Run& run) {
  Piece<Value> accumulators{};
  Piece<Value> values;
  if (input.runs_along_k()) {
    for (std::int64_t row = 0; row < run.count; ++row) {
      Value& sum = accumulators[static_cast<std::size_t>(row)];
      for_each_piece({run.column + row, 0, depth}, [&](const Run& piece, std::int64_t /*done*/) {
        read_run(kernels, input.matrix, piece, format_of<Value>, values.data());
        sum = std::accumulate(values.begin(), values.begin() + piece.count, sum);
      });
    }
  } else {
    for (std::int64_t step = 0; step < depth; ++step) {
      read_run(kernels, input.matrix.transposed(), {step, run.column, run.count}, format_of<Value>, values.data());
      std::transform(accumulators.begin(), accumulators.begin() + run.count, values.begin(), accumulators.begin(),
                     std::plus());
    }
  }
  write_run(kernels, output, run, format_of<Value>, accumulators.data());
}

}  // namespace

std::int64_t s32_chunk_depth(const Task& task) {
  if (compute_type(task) != DType::s64) return 0;
  Task chunk = task;
  for (chunk.k = 32768; chunk.k >= 256; chunk.k /= 2) {
    if (compute_type(chunk) == DType::s32) return chunk.k;
  }
  return 0;
}

CpuKernel::CpuKernel(const Task& task, bool is_swapped, const ElementwiseKernels& elementwise, int threads)
    : context_{is_swapped ? transposed(task) : task, is_swapped, elementwise}, threads_(threads) {
  if (threads > 1) look_for_openmp();
}

void CpuKernel::run(const Geometry& geometry, const Arguments& arguments) const {
  if (!context_.is_swapped) {
    run_oriented(geometry, arguments);
    return;
  }
  Arguments swapped = arguments;
  std::swap(swapped.a, swapped.b);
  run_oriented(transposed(geometry), swapped);
}

void RegionKernel::run_region(const Geometry& geometry, const Arguments& arguments, std::int64_t matrix,
                              const Region& region, std::byte* scratch) const {
  const bool is_swapped = context().is_swapped;
  Geometry own_geometry = is_swapped ? transposed(geometry) : geometry;
  Arguments own = arguments;
  if (is_swapped) std::swap(own.a, own.b);
  if (region.depth == 0) {
    own_geometry.k = 0;
    own.alpha = 0.0;
  }
  const Region turned{region.column, region.columns, region.row, region.rows, region.step, region.depth};
  compute_region(TileEpilogue(context(), own_geometry, own, matrix), own, is_swapped ? turned : region, scratch);
}

void RegionKernel::compute_in_parts(const Geometry& geometry, const Arguments& arguments, int threads) const {
  const std::int64_t parts = divide_up(threads, geometry.batch.count());
  parallel_for(geometry.batch.count() * parts, threads, [&](std::int64_t job, std::byte* scratch) {
    const Region region = region_part({0, geometry.m, 0, geometry.n, 0, geometry.k}, parts, job % parts);
    if (region.rows != 0 && region.columns != 0)
      compute_region(TileEpilogue(context(), geometry, arguments, job / parts), arguments, region, scratch);
  });
}

void CpuKernel::run_oriented(const Geometry& geometry, const Arguments& arguments) const {
  const AuxiliaryData* data = arguments.auxiliaries;
  for (const Auxiliary& auxiliary : context_.task.formula.auxiliaries) {
    const AuxiliaryData& own = *data++;
    if (auxiliary.role == Role::amax) std::memset(output_of(auxiliary, own, geometry.batch, 0).data, 0, sizeof(float));
    if (auxiliary.role != Role::a_row_sums && auxiliary.role != Role::b_column_sums) continue;
    const bool is_of_a = auxiliary.role == Role::a_row_sums;
    const std::int64_t rows = is_of_a ? geometry.m : geometry.n;
    const std::int64_t pieces = divide_up(rows, piece_length);
    parallel_for(geometry.batch.count() * pieces, threads_, [&](std::int64_t job, std::byte* /*scratch*/) {
      const TileEpilogue epilogue(context_, geometry, arguments, job / pieces);
      const Matrix output = output_of(auxiliary, own, geometry.batch, job / pieces);
      const std::int64_t first = job % pieces * piece_length;
      const auto sum = is_integer((is_of_a ? geometry.a : geometry.b).type) ? sum_rows<std::int64_t> : sum_rows<double>;
      sum(context_.elementwise, is_of_a ? epilogue.a() : epilogue.b(), geometry.k,
          is_of_a ? output.transposed() : output, {0, first, std::min(piece_length, rows - first)});
    });
  }
  compute(geometry, arguments);
  if (context_.task.is_mirrored) mirror_triangle(context_, geometry, arguments, threads_);
}

}  // namespace gemmsmith::detail::cpu
