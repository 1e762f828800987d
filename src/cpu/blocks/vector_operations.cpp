// axpy and copy.
#include <bit>

#include "cpu/isa.hpp"
#include "cpu/operands/matrix.hpp"
#include "gemmsmith/cpu.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::cpu {
namespace {

using namespace detail;
using namespace detail::cpu;

[[gnu::noinline]] void check_vectors(const char* operation, DType type, std::int64_t count, const void* x,
                                     const void* y) {
  if (bits_of(type) < 8) refuse(operation, ": it takes no ", name_of(type));
  if (count < 0) refuse(operation, ": the count is ", count, "; it must not be negative");
  if (count != 0 && (x == nullptr || y == nullptr)) refuse(operation, ": x or y is a null pointer");
}

/// Whether the arguments are good, and there is something to do.
bool are_usual(DType type, std::int64_t count, const void* x, const void* y) {
  return static_cast<std::size_t>(type) < type_facts.size() && !is_four_bits(type) && count > 0 && x != nullptr &&
         y != nullptr;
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

/// For the types that have no kernel, and for bad arguments.
[[gnu::noinline]] void axpy_by_conversion(DType type, std::int64_t count, Scalar alpha, const void* x,
                                          std::int64_t x_increment, void* y, std::int64_t y_increment) {
  check_vectors("axpy", type, count, x, y);
  if (count == 0) return;
  const double real = alpha.real();
  if (bits_of(type) == 8 && !is_integer(type)) refuse("axpy: it takes no ", name_of(type));
  if (alpha.imag() != 0 || (is_integer(type) && !is_whole(real))) {
    refuse("axpy: alpha is (", real, ",", alpha.imag(), "), which does not suit ", name_of(type));
  }
  if (alpha == 0.0) return;
  const ElementwiseKernels& elementwise = *usual_kernels().elementwise;
  const DType format = is_integer(type) ? DType::s64 : DType::f32;
  // A y that does not move gains its terms one by one.
  const std::int64_t length = y_increment == 0 ? 1 : piece_length;
  for (std::int64_t done = 0; done < count; done += length) {
    const Run run{0, done, std::min(length, count - done)};
    Piece<std::uint64_t> terms;
    Piece<std::uint64_t> totals;
    read_run(elementwise, row_of(type, static_cast<const std::byte*>(x), x_increment), run, format, terms.data());
    read_run(elementwise, row_of(type, static_cast<const std::byte*>(y), y_increment), run, format, totals.data());
    if (is_integer(type)) {
      add_integers(type, real, totals.data(), terms.data(), run.count);
    } else {
      elementwise.axpy[type_f32](totals.data(), 1, terms.data(), 1, run.count, real, 0);
    }
    write_run(elementwise, row_of(type, static_cast<std::byte*>(y), y_increment), run, format, totals.data(), true);
  }
}

}  // namespace

void axpy(DType type, std::int64_t count, Scalar alpha, const void* x, std::int64_t x_increment, void* y,
          std::int64_t y_increment) {
  const Axpy kernel =
      are_usual(type, count, x, y) ? usual_kernels().elementwise->axpy[static_cast<std::size_t>(type)] : nullptr;
  if (kernel == nullptr || (alpha.imag() != 0 && !facts(type).is_complex)) [[unlikely]] {
    axpy_by_conversion(type, count, alpha, x, x_increment, y, y_increment);
  } else if (alpha != 0.0) {
    kernel(y, y_increment, x, x_increment, count, alpha.real(), alpha.imag());
  }
}

void copy(DType type, std::int64_t count, const void* x, std::int64_t x_increment, void* y, std::int64_t y_increment) {
  if (!are_usual(type, count, x, y)) [[unlikely]] {
    check_vectors("copy", type, count, x, y);
    return;
  }
  usual_kernels().elementwise->copy[std::countr_zero(static_cast<unsigned>(bytes_of(type)))](y, y_increment, x,
                                                                                             x_increment, count);
}

}  // namespace gemmsmith::cpu
