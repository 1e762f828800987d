#include "cpu/direct/direct_kernel.hpp"

#include <algorithm>

#include "cpu/cpu_kernel.hpp"
#include "cpu/direct/choice.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "cpu/split_k.hpp"

namespace gemmsmith::detail::cpu {
namespace {

bool has_pointer_arrays(const Geometry& geometry) {
  return geometry.a.pointer_array || geometry.b.pointer_array || geometry.c.pointer_array || geometry.d.pointer_array;
}

/// One run of a plan. Its geometry and arguments are already swapped.
class DirectRun {
 public:
  DirectRun(const KernelContext& context, const DirectKernels& kernels, const DirectSettings& settings,
            const Geometry& geometry, const Arguments& arguments)
      : context_(context),
        settings_(settings),
        geometry_(geometry),
        arguments_(arguments),
        problem_(direct_problem_of(kernels, geometry, false)) {
    problem_.keeps_order = settings.keeps_order;
    problem_.alpha_imaginary = arguments.alpha.imag();
    problem_.beta_imaginary = arguments.beta.imag();
  }

  /// Kernels walk the longest dimension of the batch themselves. Job `job` takes its share of that one.
  void multiply_matrices(std::int64_t jobs, std::int64_t job) const {
    Batch others = geometry_.batch;
    const auto longest = static_cast<std::size_t>(std::ranges::max_element(others.extents) - others.extents.begin());
    const std::int64_t extent = std::exchange(others.extents[longest], 1);
    DirectProblem problem = problem_;
    const std::int64_t bytes = problem.kernels->element_bytes;
    problem.a.next = geometry_.a.batch_strides[longest] * bytes;
    problem.b.next = geometry_.b.batch_strides[longest] * bytes;
    problem.c.next = geometry_.c.batch_strides[longest] * bytes;
    problem.d.next = geometry_.d.batch_strides[longest] * bytes;
    problem.count = has_pointer_arrays(geometry_) ? 1 : extent;
    const DirectFunction function = choose(problem);
    const std::int64_t end = cut(geometry_.batch.count(), 1, jobs, job + 1);
    for (std::int64_t index = cut(geometry_.batch.count(), 1, jobs, job); index < end; index += problem.count) {
      if (has_pointer_arrays(geometry_)) {
        multiply(function, problem, operands_of(geometry_.batch, index));
      } else {
        problem.count = std::min(extent - index % extent, end - index);
        multiply(function, problem, operands_of(others, index / extent).of_matrix(problem, index % extent));
      }
    }
  }

  /// Cuts the longer of m and n.
  void multiply_part(std::int64_t matrix, std::int64_t parts, std::int64_t part) const {
    DirectProblem problem = problem_;
    const bool cuts_rows = problem.m > problem.n;
    std::int64_t& extent = cuts_rows ? problem.m : problem.n;
    const std::int64_t first = cut(extent, direct_part_step, parts, part);
    extent = cut(extent, direct_part_step, parts, part + 1) - first;
    if (extent == 0) return;
    multiply(choose(problem), problem,
             operands_of(geometry_.batch, matrix).at(problem, cuts_rows ? first : 0, cuts_rows ? 0 : first));
  }

  void multiply_part_of_k(const SplitK& split, std::int64_t matrix, std::int64_t part) const {
    DirectProblem problem = problem_;
    const std::int64_t first = cut(problem.k, 1, settings_.depth_parts, part);
    problem.k = cut(problem.k, 1, settings_.depth_parts, part + 1) - first;
    const DirectOperands own = operands_of(geometry_.batch, matrix).at(problem, 0, 0, first);
    const Matrix partial = split.partial_sums(matrix, part);
    problem.c = problem.d = {partial.row_bytes(), problem.kernels->element_bytes, 0};
    problem.alpha_imaginary = 0;
    multiply(choose_direct(problem), problem, {own.a, own.b, nullptr, partial.data, 1, 0});
  }

 private:
  [[nodiscard]] DirectFunction choose(const DirectProblem& problem) const {
    return settings_.keeps_order ? choose_in_one_chain(problem) : choose_direct(problem);
  }

  void multiply(DirectFunction function, const DirectProblem& problem, const DirectOperands& operands) const {
    if (context_.task.triangle == Triangle::none) {
      call(function, problem, operands);
    } else {
      multiply_triangle(problem, operands, context_.task.triangle);
    }
  }

  [[nodiscard]] DirectOperands operands_of(const Batch& batch, std::int64_t index) const {
    const auto start = [&](auto memory, const Layout& layout) {
      return matrix_of(address(memory), layout, batch, index).data;
    };
    return {start(arguments_.a, geometry_.a),
            start(arguments_.b, geometry_.b),
            arguments_.beta == 0.0 ? nullptr : start(arguments_.c, geometry_.c),
            start(arguments_.d, geometry_.d),
            arguments_.alpha.real(),
            arguments_.beta.real()};
  }

  const KernelContext& context_;
  const DirectSettings& settings_;
  const Geometry& geometry_;
  const Arguments& arguments_;
  DirectProblem problem_;
};

class DirectProducts final : public CpuKernel {
 public:
  DirectProducts(const Task& task, const DirectSettings& settings)
      : CpuKernel(task, settings.is_swapped, *settings.set->kernels().elementwise, settings.threads),
        settings_(settings),
        planned_(direct_problem_of(*direct_kernels_for(*settings.set->kernels().direct, task.d.type), task,
                                   settings.is_swapped)) {
    planned_.keeps_order = settings.keeps_order;
    const bool is_one_call = settings.threads == 1 && task.batch.count() == 1 && task.multiply_adds() != 0 &&
                             !has_pointer_arrays(task) && task.triangle == Triangle::none;
    if (is_one_call) planned_function_ = turn_into_tiles(planned_);
    if (is_one_call && planned_function_ == nullptr)
      planned_function_ = settings.keeps_order ? choose_in_one_chain(planned_) : choose_direct(planned_);
  }

  [[nodiscard]] HostCall host_call() const override { return {planned_function_, &planned_, settings_.is_swapped}; }

 private:
  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    const int threads = settings_.threads;
    const std::int64_t matrices = geometry.batch.count();
    const DirectRun run(context(), *planned_.kernels, settings_, geometry, arguments);
    if (geometry.k == 0) {
      scale_c(geometry, arguments);
    } else if (const int depth_parts = settings_.depth_parts; depth_parts > 1 && geometry.k >= depth_parts) {
      const SplitK split(context(), geometry, arguments, depth_parts);
      parallel_for(matrices * depth_parts, threads, [&](std::int64_t job, std::byte* /*scratch*/) {
        run.multiply_part_of_k(split, job / depth_parts, job % depth_parts);
      });
      split.reduce();
    } else if (threads == 1) {
      run.multiply_matrices(1, 0);
    } else if (matrices >= threads || context().task.triangle != Triangle::none) {
      const std::int64_t jobs = std::min<std::int64_t>(matrices, 4 * threads);
      parallel_for(jobs, threads, [&](std::int64_t job, std::byte* /*scratch*/) { run.multiply_matrices(jobs, job); });
    } else {
      const std::int64_t parts = divide_up(threads, matrices);
      parallel_for(matrices * parts, threads, [&](std::int64_t job, std::byte* /*scratch*/) {
        run.multiply_part(job / parts, parts, job % parts);
      });
    }
  }

  /// The epilogue of sums that are all zero.
  void scale_c(const Geometry& geometry, const Arguments& arguments) const {
    for (std::int64_t matrix = 0; matrix < geometry.batch.count(); ++matrix) {
      const TileEpilogue epilogue(context(), geometry, arguments, matrix);
      for (std::int64_t row = 0; row < geometry.m; ++row) {
        const ColumnRange columns = written_columns(context().task.triangle, row, row, {0, geometry.n});
        for_each_piece({row, columns.first, columns.count()}, [&](const Run& piece, std::int64_t /*done*/) {
          Piece<Scalar> zeros{};
          epilogue.apply({piece, 1, reinterpret_cast<std::byte*>(zeros.data()), 0});
        });
      }
    }
  }

  DirectSettings settings_;
  DirectProblem planned_;
  DirectFunction planned_function_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> make_direct_kernel(const Task& task, const DirectSettings& settings) {
  return std::make_unique<DirectProducts>(task, settings);
}

}  // namespace gemmsmith::detail::cpu
