// ?axpy and ?copy. They call the kernels themselves, since the checks of the public functions take as long as a short
// vector.
#include <array>
#include <bit>
#include <cstring>
#include <exception>

#include "blas/exported.hpp"
#include "cpu/isa.hpp"
#include "cpu/kernels/vectors.hpp"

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
void copy(std::int64_t count, const Number* x, std::int64_t x_increment, Number* y, std::int64_t y_increment) {
  constexpr int short_count = 16;
  if (count <= 0) return;
  const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(Number);
  const bool is_contiguous = x_increment == 1 && y_increment == 1;
  if (is_contiguous && bytes >= 32 && bytes <= 128) {
    bytes <= 64 ? copy_ends<4>(y, x, bytes) : copy_ends<8>(y, x, bytes);
    return;
  }
  if ((x_increment | y_increment) < 0) [[unlikely]] {
    x = start_of(x, count, x_increment);
    y = start_of(y, count, y_increment);
  }
  if (count > short_count || is_contiguous) {
    vector_kernels().copy[std::countr_zero(sizeof(Number))](y, y_increment, x, x_increment, count);
    return;
  }
#pragma GCC unroll 16
  for (int index = 0; index < short_count; ++index) {
    std::memmove(y + index * y_increment, x + index * x_increment, sizeof(Number));
    if (index + 1 == count) return;
  }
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
