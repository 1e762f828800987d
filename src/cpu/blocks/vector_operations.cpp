// axpy and copy.
#include <cmath>
#include <cstring>

#include "cpu/isa.hpp"
#include "cpu/operands/matrix.hpp"
#include "gemmsmith/cpu.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::cpu {
namespace {

using namespace detail;
using namespace detail::cpu;

/// Returns whether there is anything to do.
bool check(const char* operation, DType type, std::int64_t count, const void* x, const void* y) {
  if (bits_of(type) < 8) refuse(operation, ": it takes no ", name_of(type));
  if (count < 0) refuse(operation, ": the count is ", count, "; it must not be negative");
  if (count != 0 && (x == nullptr || y == nullptr)) refuse(operation, ": x or y is a null pointer");
  return count != 0;
}

template <class Byte>
BasicMatrix<Byte> row_of(DType type, Byte* data, std::int64_t increment) {
  return {data, {.type = type, .column_stride = increment}};
}

void add_integers(DType type, double alpha, std::uint64_t* y, const std::uint64_t* x, std::int64_t count) {
  const auto factor = static_cast<std::uint64_t>(static_cast<std::int64_t>(alpha));
  for (std::int64_t index = 0; index < count; ++index) {
    y[index] = type == DType::boolean ? static_cast<std::uint64_t>(y[index] != 0 || x[index] != 0)
                                      : y[index] + factor * x[index];
  }
}

}  // namespace

void axpy(DType type, std::int64_t count, Scalar alpha, const void* x, std::int64_t x_increment, void* y,
          std::int64_t y_increment) {
  if (!check("axpy", type, count, x, y)) return;
  const double real = alpha.real();
  if (type > DType::c128 && !is_integer(type)) refuse("axpy: it takes no ", name_of(type));
  if ((alpha.imag() != 0 && !facts(type).is_complex) || (is_integer(type) && !is_whole(real))) {
    refuse("axpy: alpha is (", alpha.real(), ",", alpha.imag(), "), which does not suit ", name_of(type));
  }
  if (alpha == 0.0) return;
  const LineKernels& lines = *usual_kernels().lines;
  const DType format = is_integer(type) ? DType::s64 : bits_of(type) == 16 ? DType::f32 : type;
  if (format == type && !is_integer(type) && ((x_increment == 1 && y_increment == 1) || count == 1)) {
    lines.axpy[static_cast<std::size_t>(type)](y, x, count, real, alpha.imag());
    return;
  }
  // A y that does not move gains its terms one by one.
  const std::int64_t length = y_increment == 0 ? 1 : piece_length;
  for (std::int64_t done = 0; done < count; done += length) {
    const Run run{0, done, std::min(length, count - done)};
    std::array<std::uint64_t, 2 * piece_length> terms;
    std::array<std::uint64_t, 2 * piece_length> sums;
    read_run(lines, row_of(type, static_cast<const std::byte*>(x), x_increment), run, format, terms.data());
    read_run(lines, row_of(type, static_cast<const std::byte*>(y), y_increment), run, format, sums.data());
    if (is_integer(type)) {
      add_integers(type, real, sums.data(), terms.data(), run.count);
    } else {
      lines.axpy[static_cast<std::size_t>(format)](sums.data(), terms.data(), run.count, real, alpha.imag());
    }
    write_run(lines, row_of(type, static_cast<std::byte*>(y), y_increment), run, format, sums.data(), true);
  }
}

void copy(DType type, std::int64_t count, const void* x, std::int64_t x_increment, void* y, std::int64_t y_increment) {
  if (!check("copy", type, count, x, y)) return;
  if (x_increment == 1 && y_increment == 1) {
    std::memmove(y, x, static_cast<std::size_t>(count * bytes_of(type)));
    return;
  }
  const LineKernels& lines = *usual_kernels().lines;
  for_each_piece({0, 0, count}, [&](const Run& run, std::int64_t /*done*/) {
    std::array<std::uint64_t, 2 * piece_length> values;
    read_run(lines, row_of(type, static_cast<const std::byte*>(x), x_increment), run, type, values.data());
    write_run(lines, row_of(type, static_cast<std::byte*>(y), y_increment), run, type, values.data());
  });
}

}  // namespace gemmsmith::cpu
