#include "cpu/mirror.hpp"

#include "cpu/runtime/thread_pool.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {

void mirror_triangle(const KernelContext& context, const Geometry& geometry, const Arguments& arguments, int threads) {
  constexpr std::int64_t side = 32;  // Of the squares that are copied, which stay in L1.
  const std::int64_t bands = divide_up(geometry.m, side);
  const auto copy_band = [&](std::int64_t job, std::byte* /*scratch*/) {
    const Matrix d = matrix_of(address(arguments.d), geometry.d, geometry.batch, job / bands);
    ConstMatrix source(d.data, transposed(geometry.d));
    source.first = d.first;
    const std::int64_t top = job % bands * side;
    for (std::int64_t left = 0; left < geometry.n; left += side) {
      const ColumnRange square{left, std::min(left + side, geometry.n)};
      for (std::int64_t row = top; row < std::min(top + side, geometry.m); ++row) {
        const ColumnRange own = written_columns(context.task.triangle, row, row, square);
        const std::int64_t first = context.task.triangle == Triangle::upper ? square.first : own.end;
        const Run run{row, first, square.count() - own.count()};
        if (run.count == 0) continue;
        std::array<std::array<std::uint64_t, 2>, side> values;
        read_run(context.elementwise, source, run, d.type, values.data());
        write_run(context.elementwise, d, run, d.type, values.data());
      }
    }
  };
  // Two 4-bit elements share a byte, and one of them may be read while the other is written.
  parallel_for(geometry.batch.count() * bands, is_four_bits(geometry.d.type) ? 1 : threads, copy_band);
}

}  // namespace gemmsmith::detail::cpu
