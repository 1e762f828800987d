// ?axpy and ?copy. They call the kernels themselves, since the checks of the public functions take as long as a short
// vector.
#include <bit>
#include <cstring>
#include <exception>

#include "blas/exported.hpp"
#include "cpu/isa.hpp"

namespace gemmsmith::blas {
namespace {

/// With a negative increment, a vector starts at the far end of its array.
template <class Number>
Number* start_of(Number* array, std::int64_t count, std::int64_t increment) {
  return increment < 0 ? array + (1 - count) * increment : array;
}

/// Detecting the instruction sets takes a little memory.
[[gnu::cold, gnu::noinline]] const detail::cpu::KernelSet* first_kernels() noexcept {
  try {
    return &detail::cpu::usual_kernels();
  } catch (const std::exception&) {
    return &detail::cpu::portable_kernels;
  }
}

const detail::cpu::ElementwiseKernels& vector_kernels() {
  const auto* const kernels = detail::cpu::chosen_kernels.load(std::memory_order_relaxed);
  return *(kernels != nullptr ? kernels : first_kernels())->elementwise;
}

template <class Number>
void axpy(std::int64_t count, Number alpha, const Number* x, std::int64_t x_increment, Number* y,
          std::int64_t y_increment) {
  if (count <= 0 || alpha == Number{}) return;
  vector_kernels().axpy[static_cast<std::size_t>(DTypeOf<Number>::value)](start_of(y, count, y_increment), y_increment,
                                                                          start_of(x, count, x_increment), x_increment,
                                                                          count, std::real(alpha), std::imag(alpha));
}

template <class Number>
void copy(std::int64_t count, const Number* x, std::int64_t x_increment, Number* y, std::int64_t y_increment) {
  if (count <= 0) return;
  x = start_of(x, count, x_increment);
  y = start_of(y, count, y_increment);
  if (count > 16 || (x_increment == 1 && y_increment == 1)) {
    vector_kernels().copy[std::countr_zero(sizeof(Number))](y, y_increment, x, x_increment, count);
    return;
  }
  for (; count >= 2; count -= 2, x += 2 * x_increment, y += 2 * y_increment) {
    std::memmove(y, x, sizeof(Number));
    std::memmove(y + y_increment, x + x_increment, sizeof(Number));
  }
  if (count != 0) std::memmove(y, x, sizeof(Number));
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the arguments are types, and the names are
// fixed.
#define AXPY(fortran, cblas, Integer, Number)                                                                          \
  ROUTINE(fortran,                                                                                                     \
          (const Integer* count, const Number* alpha, const Number* x, const Integer* x_increment, Number* y,          \
           const Integer* y_increment),                                                                                \
          axpy(*count, value_of(alpha), x, *x_increment, y, *y_increment))                                             \
  ROUTINE(cblas,                                                                                                       \
          (Integer count, Passed<Number> alpha, const Number* x, Integer x_increment, Number* y, Integer y_increment), \
          axpy(count, value_of(alpha), x, x_increment, y, y_increment))

#define COPY(fortran, cblas, Integer, Number)                                                                         \
  ROUTINE(fortran,                                                                                                    \
          (const Integer* count, const Number* x, const Integer* x_increment, Number* y, const Integer* y_increment), \
          copy(*count, x, *x_increment, y, *y_increment))                                                             \
  ROUTINE(cblas, (Integer count, const Number* x, Integer x_increment, Number* y, Integer y_increment),               \
          copy(count, x, x_increment, y, y_increment))

IN_ALL_TYPES(AXPY, axpy)
IN_ALL_TYPES(COPY, copy)
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace gemmsmith::blas
