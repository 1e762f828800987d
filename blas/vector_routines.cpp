// ?axpy and ?copy. They call the kernels themselves, since the checks of the public functions take as long as a short
// vector.
#include <array>
#include <bit>
#include <exception>

#include "blas/exported.hpp"
#include "cpu/isa.hpp"
#include "cpu/kernels/strided_copy.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::blas {
namespace {

using detail::cpu::KernelSet;

/// With a negative increment, a vector starts at the far end of its array.
template <class Number>
Number* start_of(Number* array, std::int64_t count, std::int64_t increment) {
  return increment < 0 ? array + (1 - count) * increment : array;
}

template <auto Operation, class... Arguments>
[[gnu::cold, gnu::noinline]] void count_and_run(Routine& routine, Arguments... arguments) noexcept {
  routine.count();
  const KernelSet* kernels = &detail::cpu::portable_kernels;
  try {
    kernels = &detail::cpu::usual_kernels();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): detecting the instruction sets takes memory.
  }
  Operation(*kernels, arguments...);
}

/// No call here returns to it, so the usual way needs no stack frame.
template <auto Operation>
void run(Routine& routine, auto... arguments) {
  const KernelSet* const kernels = detail::cpu::chosen_kernels.load(std::memory_order_relaxed);
  if (kernels == nullptr || Routine::may_count()) [[unlikely]] {
    count_and_run<Operation>(routine, arguments...);
  } else {
    Operation(*kernels, arguments...);
  }
}

template <class Number>
void axpy(const KernelSet& kernels, std::int64_t count, Number alpha, const Number* x, std::int64_t x_increment,
          Number* y, std::int64_t y_increment) {
  if (count <= 0 || alpha == Number{}) return;
  kernels.elementwise->axpy[static_cast<std::size_t>(DTypeOf<Number>::value)](
      start_of(y, count, y_increment), y_increment, start_of(x, count, x_increment), x_increment, count,
      std::real(alpha), std::imag(alpha));
}

/// Moves the two ends of an array, which meet or overlap in its middle. All is read before anything is written, since
/// programs shift a vector within its array this way.
template <int Parts>
void copy_ends(void* to, const void* from, std::size_t bytes) {
  using namespace detail::cpu;
  using Part = Vector<std::uint8_t, 16>;
  const auto offset_of = [&](int part) { return part < Parts / 2 ? 16 * part : bytes - 16 * (Parts - part); };
  std::array<Part, Parts> parts;
  for_each_index<Parts>(
      [&]<int Index> { parts[Index] = load<Part>(static_cast<const std::byte*>(from) + offset_of(Index)); });
  for_each_index<Parts>([&]<int Index> { store(static_cast<std::byte*>(to) + offset_of(Index), parts[Index]); });
}

/// A short vector is copied here, which takes less time than the call of a kernel.
template <class Number>
void copy_contiguous(const KernelSet& kernels, std::int64_t count, const Number* x, Number* y) {
  const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(Number);
  if (bytes > 128) [[likely]] {
    kernels.elementwise->copy[std::countr_zero(sizeof(Number))](y, 1, x, 1, count);
  } else if (bytes > 32) {
    bytes > 64 ? copy_ends<8>(y, x, bytes) : copy_ends<4>(y, x, bytes);
  } else if (bytes >= 16) {
    copy_ends<2>(y, x, bytes);
  } else {
    const std::array all{x[0], x[count / 2], x[count - 1]};
    y[0] = all[0];
    y[count / 2] = all[1];
    y[count - 1] = all[2];
  }
}

template <class Number>
void copy(const KernelSet& kernels, std::int64_t count, const Number* x, std::int64_t x_increment, Number* y,
          std::int64_t y_increment) {
  if (count <= 0) return;
  if (((x_increment - 1) | (y_increment - 1)) == 0) {
    copy_contiguous(kernels, count, x, y);
    return;
  }
  if ((x_increment | y_increment) < 0) [[unlikely]] {
    if ((x_increment & y_increment) == -1) {
      copy_contiguous(kernels, count, x, y);
      return;
    }
    x = start_of(x, count, x_increment);
    y = start_of(y, count, y_increment);
  }
  detail::cpu::copy_strided<sizeof(Number)>(y, y_increment, x, x_increment, count);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the arguments are types, and the names are
// fixed.
#define AXPY(fortran, cblas, Integer, Number)                                                                      \
  UNCOUNTED_ROUTINE(fortran,                                                                                       \
                    (const Integer* count, const Number* alpha, const Number* x, const Integer* x_increment,       \
                     Number* y, const Integer* y_increment),                                                       \
                    run<axpy<Number>>(routine, *count, value_of(alpha), x, *x_increment, y, *y_increment))         \
  UNCOUNTED_ROUTINE(                                                                                               \
      cblas,                                                                                                       \
      (Integer count, Passed<Number> alpha, const Number* x, Integer x_increment, Number* y, Integer y_increment), \
      run<axpy<Number>>(routine, count, value_of(alpha), x, x_increment, y, y_increment))

#define COPY(fortran, cblas, Integer, Number)                                                                     \
  UNCOUNTED_ROUTINE(                                                                                              \
      fortran,                                                                                                    \
      (const Integer* count, const Number* x, const Integer* x_increment, Number* y, const Integer* y_increment), \
      run<copy<Number>>(routine, *count, x, *x_increment, y, *y_increment))                                       \
  UNCOUNTED_ROUTINE(cblas, (Integer count, const Number* x, Integer x_increment, Number* y, Integer y_increment), \
                    run<copy<Number>>(routine, count, x, x_increment, y, y_increment))

IN_ALL_TYPES(AXPY, axpy)
IN_ALL_TYPES(COPY, copy)
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace gemmsmith::blas
