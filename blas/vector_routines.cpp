// ?axpy and ?copy.
#include <exception>
#include <new>

#include "blas/exported.hpp"
#include "gemmsmith/cpu.hpp"

namespace gemmsmith::blas {
namespace {

/// With a negative increment, a vector starts at the far end of its array.
template <class Number>
Number* start_of(Number* array, std::int64_t count, std::int64_t increment) {
  return increment < 0 && count > 0 ? array + (1 - count) * increment : array;
}

/// The first call of the library takes a little memory. Without it, `on_element` does the work in a plain loop.
template <class Work, class OnElement>
void run_on_vectors(const Routine& routine, std::int64_t count, Work work, OnElement on_element) noexcept {
  try {
    if (count > 0) work();
  } catch (const std::bad_alloc&) {
    for (std::int64_t index = 0; index < count; ++index) on_element(index);
  } catch (const std::exception& error) {
    routine.warn(error.what());
  }
}

template <class Number>
[[gnu::noinline]] void axpy(const Routine& routine, std::int64_t count, Number alpha, const Number* x,
                            std::int64_t x_increment, Number* y, std::int64_t y_increment) {
  x = start_of(x, count, x_increment);
  y = start_of(y, count, y_increment);
  run_on_vectors(
      routine, alpha == Number{} ? 0 : count,
      [&] { cpu::axpy(DTypeOf<Number>::value, count, alpha, x, x_increment, y, y_increment); },
      [&](std::int64_t index) { y[index * y_increment] += alpha * x[index * x_increment]; });
}

template <class Number>
[[gnu::noinline]] void copy(const Routine& routine, std::int64_t count, const Number* x, std::int64_t x_increment,
                            Number* y, std::int64_t y_increment) {
  x = start_of(x, count, x_increment);
  y = start_of(y, count, y_increment);
  run_on_vectors(
      routine, count, [&] { cpu::copy(DTypeOf<Number>::value, count, x, x_increment, y, y_increment); },
      [&](std::int64_t index) { y[index * y_increment] = x[index * x_increment]; });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the arguments are types, and the names are
// fixed.
#define AXPY(fortran, cblas, Integer, Number)                                                                          \
  ROUTINE(fortran,                                                                                                     \
          (const Integer* count, const Number* alpha, const Number* x, const Integer* x_increment, Number* y,          \
           const Integer* y_increment),                                                                                \
          axpy(routine, *count, value_of(alpha), x, *x_increment, y, *y_increment))                                    \
  ROUTINE(cblas,                                                                                                       \
          (Integer count, Passed<Number> alpha, const Number* x, Integer x_increment, Number* y, Integer y_increment), \
          axpy(routine, count, value_of(alpha), x, x_increment, y, y_increment))

#define COPY(fortran, cblas, Integer, Number)                                                                         \
  ROUTINE(fortran,                                                                                                    \
          (const Integer* count, const Number* x, const Integer* x_increment, Number* y, const Integer* y_increment), \
          copy(routine, *count, x, *x_increment, y, *y_increment))                                                    \
  ROUTINE(cblas, (Integer count, const Number* x, Integer x_increment, Number* y, Integer y_increment),               \
          copy(routine, count, x, x_increment, y, y_increment))

IN_ALL_TYPES(AXPY, axpy)
IN_ALL_TYPES(COPY, copy)
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace gemmsmith::blas
