#include "cpu/packed/packed_kernel.hpp"

#include <numeric>

#include "cpu/epilogue/cpu_kernel.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace gemmsmith::detail::cpu {
namespace {

template <class Number>
void add_into(std::byte* sums, const std::byte* terms, std::int64_t bytes) {
  auto* const first = reinterpret_cast<Number*>(sums);
  std::transform(first, reinterpret_cast<Number*>(sums + bytes), reinterpret_cast<const Number*>(terms), first,
                 std::plus());
}

class PackedKernel final : public CpuKernel {
 public:
  PackedKernel(const Task& task, const PackedSettings& settings, const LineKernels& lines)
      : CpuKernel(task, settings.is_swapped, lines, settings.threads), settings_(settings) {}

 private:
  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    const std::int64_t parts = std::int64_t{settings_.row_parts} * settings_.column_parts * settings_.depth_parts;
    parallel_for(geometry.batch.count() * parts, settings_.threads, [&](std::int64_t job, std::byte* scratch) {
      multiply(geometry, arguments, job / parts, static_cast<int>(job % parts), scratch);
    });
    for (std::int64_t matrix = 0; matrix < geometry.batch.count() && settings_.depth_parts > 1; ++matrix) {
      add_parts(geometry, arguments, matrix);
    }
  }

  [[nodiscard]] Matrix sums_of(const Geometry& geometry, const Arguments& arguments, std::int64_t matrix,
                               int part) const {
    const std::int64_t bytes = geometry.m * geometry.n * bytes_of(recipe().compute);
    return {address(arguments.workspace) + (matrix * settings_.depth_parts + part) * bytes,
            Layout::row_major(recipe().compute, geometry.n)};
  }

  void multiply(const Geometry& geometry, const Arguments& arguments, std::int64_t matrix, int index,
                std::byte* scratch) const {
    const Microkernel& kernel = *settings_.blocking.microkernel;
    const auto range = [](std::int64_t extent, int step, int parts, int part) {
      const std::int64_t first = cut(extent, step, parts, part);
      return std::pair{first, cut(extent, step, parts, part + 1) - first};
    };
    const int depth_part = index % settings_.depth_parts;
    index /= settings_.depth_parts;
    // Even steps keep two jobs out of one byte of a 4-bit D.
    const auto [row, rows] =
        range(geometry.m, std::lcm(kernel.rows, 2), settings_.row_parts, index / settings_.column_parts);
    const auto [column, columns] =
        range(geometry.n, kernel.vectors * kernel.lanes, settings_.column_parts, index % settings_.column_parts);
    const auto [step, depth] = range(geometry.k, 16 * kernel.steps_per_unit, settings_.depth_parts, depth_part);
    if (rows == 0 || columns == 0) return;

    const Finisher finisher(recipe(), geometry, arguments, matrix);
    Product product{finisher.a(), finisher.b(), finisher.c(), finisher.d(), 1.0, 0.0};
    if (settings_.depth_parts > 1) {
      product.d = sums_of(geometry, arguments, matrix, depth_part);
    } else if (recipe().task.formula.is_empty() && !is_integer(recipe().compute)) {
      product.alpha = arguments.alpha;
      product.beta = arguments.beta;
    } else {
      product.finisher = &finisher;
    }
    multiply_blocked(settings_.blocking, recipe().lines, product, {row, rows, column, columns, step, depth}, scratch);
  }

  void add_parts(const Geometry& geometry, const Arguments& arguments, std::int64_t matrix) const {
    const DType type = recipe().compute;
    const auto add = type == DType::s32      ? add_into<std::uint32_t>
                     : type == DType::s64    ? add_into<std::uint64_t>
                     : facts(type).is_double ? add_into<double>
                                             : add_into<float>;
    const Matrix total = sums_of(geometry, arguments, matrix, 0);
    for (int part = 1; part < settings_.depth_parts; ++part) {
      add(total.data, sums_of(geometry, arguments, matrix, part).data, geometry.m * total.row_bytes());
    }
    const Finisher finisher(recipe(), geometry, arguments, matrix);
    finisher.finish({{0, 0, geometry.n}, geometry.m, total.data, total.row_bytes()});
  }

  PackedSettings settings_;
};

}  // namespace

std::unique_ptr<Kernel> make_packed_kernel(const Task& task, const PackedSettings& settings, const LineKernels& lines) {
  return std::make_unique<PackedKernel>(task, settings, lines);
}

}  // namespace gemmsmith::detail::cpu
