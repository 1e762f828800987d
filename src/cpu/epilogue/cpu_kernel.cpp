#include "cpu/epilogue/cpu_kernel.hpp"

#include <cstring>
#include <numeric>

#include "cpu/runtime/openmp.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// The sums along k of the rows of `lines`, into a row of `output`.
template <class Value>
void sum_lines(const LineKernels& kernels, const Factor& factor, std::int64_t depth, const Matrix& output,
               const Run& run) {
  Piece<Value> sums{};
  Piece<Value> values;
  if (factor.runs_along_k()) {
    for (std::int64_t line = 0; line < run.count; ++line) {
      Value& sum = sums[static_cast<std::size_t>(line)];
      for_each_piece({run.column + line, 0, depth}, [&](const Run& piece, std::int64_t /*done*/) {
        read_run(kernels, factor.matrix, piece, format_of<Value>, values.data());
        sum = std::accumulate(values.begin(), values.begin() + piece.count, sum);
      });
    }
  } else {
    for (std::int64_t step = 0; step < depth; ++step) {
      read_run(kernels, factor.matrix.transposed(), {step, run.column, run.count}, format_of<Value>, values.data());
      std::transform(sums.begin(), sums.begin() + run.count, values.begin(), sums.begin(), std::plus());
    }
  }
  write_run(kernels, output, run, format_of<Value>, sums.data());
}

}  // namespace

CpuKernel::CpuKernel(const Task& task, bool is_swapped, const LineKernels& lines, int threads)
    : recipe_{is_swapped ? transposed(task) : task, is_swapped, lines}, threads_(threads) {
  if (threads > 1) look_for_openmp();
}

void CpuKernel::run(const Geometry& geometry, const Arguments& arguments) const {
  if (!recipe_.is_swapped) {
    run_turned(geometry, arguments);
    return;
  }
  Arguments swapped = arguments;
  std::swap(swapped.a, swapped.b);
  run_turned(transposed(geometry), swapped);
}

void CpuKernel::run_turned(const Geometry& geometry, const Arguments& arguments) const {
  const AuxiliaryData* data = arguments.auxiliaries;
  for (const Auxiliary& auxiliary : recipe_.task.formula.auxiliaries) {
    const AuxiliaryData& own = *data++;
    if (auxiliary.role == Role::amax) std::memset(output_of(auxiliary, own, geometry.batch, 0).data, 0, sizeof(float));
    if (auxiliary.role != Role::a_row_sums && auxiliary.role != Role::b_column_sums) continue;
    const bool is_of_a = auxiliary.role == Role::a_row_sums;
    const std::int64_t lines = is_of_a ? geometry.m : geometry.n;
    const std::int64_t pieces = divide_up(lines, piece_length);
    parallel_for(geometry.batch.count() * pieces, threads_, [&](std::int64_t job, std::byte* /*scratch*/) {
      const Finisher finisher(recipe_, geometry, arguments, job / pieces);
      const Matrix output = output_of(auxiliary, own, geometry.batch, job / pieces);
      const std::int64_t first = job % pieces * piece_length;
      const auto sum =
          is_integer((is_of_a ? geometry.a : geometry.b).type) ? sum_lines<std::int64_t> : sum_lines<double>;
      sum(recipe_.lines, is_of_a ? finisher.a() : finisher.b(), geometry.k, is_of_a ? output.transposed() : output,
          {0, first, std::min(piece_length, lines - first)});
    });
  }
  compute(geometry, arguments);
}

}  // namespace gemmsmith::detail::cpu
