// The interleaved form of B that batch_reduce() takes.
#include "cpu/isa.hpp"
#include "cpu/packed/packer.hpp"
#include "gemmsmith/cpu.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::cpu {

using namespace detail;
using namespace detail::cpu;

bool needs_pack(DType type) {
  if (bits_of(type) > 16 || bits_of(type) < 8) return false;
  const Microkernel* const kernel =
      best_microkernel(type == DType::s8 ? DType::u8 : type, type, is_integer(type) ? DType::s32 : DType::f32).second;
  return kernel->b_format == static_cast<TypeCode>(type);
}

Layout pack(std::int64_t k, std::int64_t n, DType from_type, const void* from, std::int64_t from_leading, DType to_type,
            void* to, std::int64_t to_leading) {
  if (k < 0 || n < 0 || (k > 1 && from_leading < n) || to_leading < n) {
    refuse("pack: the matrix is ", k, "x", n, " with leading dimensions ", from_leading, " and ", to_leading,
           "; no size may be negative, and no leading dimension below n");
  }
  for (const DType type : {from_type, to_type}) {
    if (bits_of(type) < 8 || (from_type != to_type && facts(type).is_complex)) {
      refuse("pack: it cannot turn ", name_of(from_type), " into ", name_of(to_type));
    }
  }
  const int steps = std::max(4 / bytes_of(to_type), 1);
  const Layout layout{
      .type = to_type, .row_stride = to_leading * steps, .column_stride = steps, .packing = interleaved_packing(steps)};
  if (k == 0 || n == 0) return layout;
  if (from == nullptr || to == nullptr) refuse("pack: a matrix is a null pointer");
  const ElementwiseKernels& elementwise = *usual_kernels().elementwise;
  const ConstMatrix source(static_cast<const std::byte*>(from), Layout::row_major(from_type, from_leading));
  const DType format = from_type == to_type      ? to_type
                       : is_integer(from_type)   ? DType::s64
                       : from_type == DType::f64 ? DType::f64
                                                 : DType::f32;
  for (std::int64_t row = 0; row < round_up(k, steps); ++row) {
    const Matrix packed_row(Matrix(static_cast<std::byte*>(to), layout).at(row, 0),
                            {.type = to_type, .column_stride = steps});
    for_each_piece({row, 0, n}, [&](const Run& run, std::int64_t /*done*/) {
      Piece<std::array<std::uint64_t, 2>> values;
      if (row < k) {
        read_run(elementwise, source, run, format, values.data());
      } else {
        values = {};
      }
      write_run(elementwise, packed_row, run, format, values.data());
    });
  }
  return layout;
}

}  // namespace gemmsmith::cpu
