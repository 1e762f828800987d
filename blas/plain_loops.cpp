#include "blas/plain_loops.hpp"

#include <bit>
#include <complex>

namespace gemmsmith::blas {
namespace {

/// A real factor scales each part by itself, so that it turns no infinity into NaN.
template <class Wide>
Wide times(Scalar factor, Wide value) {
  if constexpr (std::is_same_v<Wide, Scalar>) {
    if (factor.imag() != 0) return factor * value;
  }
  return factor.real() * value;
}

template <class Number>
auto element_at(const void* data, const Layout& layout, std::int64_t row, std::int64_t column) {
  const Number number = static_cast<const Number*>(data)[row * layout.row_stride + column * layout.column_stride];
  if constexpr (std::is_same_v<Number, std::uint16_t>) {
    return double{std::bit_cast<float>(std::uint32_t{number} << 16U)};
  } else if constexpr (std::is_floating_point_v<Number>) {
    return double{number};
  } else {
    return Scalar(layout.conjugate ? std::conj(number) : number);
  }
}

template <class Input, class Output = Input>
void multiply_as(const GemmCall& call) {
  const Layout a = call.layout_of(call.input, call.a);
  const Layout b = call.layout_of(call.input, call.b);
  const Layout c = call.layout_of(call.output, call.result());
  for (std::int64_t column = 0; column < call.n; ++column) {
    const std::int64_t end = call.triangle == Triangle::upper ? column + 1 : call.m;
    for (std::int64_t row = call.triangle == Triangle::lower ? column : 0; row < end; ++row) {
      decltype(element_at<Output>(call.c, c, 0, 0)) sum = 0;
      for (std::int64_t step = 0; step < call.k; ++step)
        sum += element_at<Input>(call.a.data, a, row, step) * element_at<Input>(call.b.data, b, step, column);
      if (call.k != 0) sum = times(call.alpha, sum);
      if (call.beta != 0.0) sum += times(call.beta, element_at<Output>(call.c, c, row, column));
      static_cast<Output*>(call.c)[row * c.row_stride + column * c.column_stride] = static_cast<Output>(sum);
    }
  }
}

}  // namespace

void multiply_in_plain_loops(const GemmCall& call) noexcept {
  (call.input == DType::bf16  ? multiply_as<std::uint16_t, float>
   : call.input == DType::f32 ? multiply_as<float>
   : call.input == DType::f64 ? multiply_as<double>
   : call.input == DType::c64 ? multiply_as<std::complex<float>>
                              : multiply_as<std::complex<double>>)(call);
}

}  // namespace gemmsmith::blas
