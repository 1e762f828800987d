// Kernels for any CPU, in the compiler's generic 16-byte vectors. Their odd tile heights also keep the driver honest.
#include <cstring>

#include "cpu/kernels/assemble.hpp"

namespace gemmsmith::detail::cpu {
namespace {

template <class Real>
struct PortableReal {
  using Element = Real;
  using Vector [[gnu::vector_size(16)]] = Real;
  static constexpr int lanes = 16 / sizeof(Real);

  static Vector zero() { return Vector{}; }
  static Vector load(const Real* source) {
    Vector value;
    std::memcpy(&value, source, sizeof value);
    return value;
  }
  static Vector broadcast(const Real* source) {
    Vector value{};
    for (int lane = 0; lane < lanes; ++lane) value[lane] = *source;
    return value;
  }
  static void store(Real* destination, Vector value) { std::memcpy(destination, &value, sizeof value); }
  static Vector multiply(Vector left, Vector right) { return left * right; }
  static Vector multiply_add(Vector left, Vector right, Vector addend) { return left * right + addend; }

  static void transpose(Vector* rows) {
    for (int row = 0; row < lanes; ++row) {
      for (int column = 0; column < row; ++column) {
        const Real below = rows[row][column];
        rows[row][column] = rows[column][row];
        rows[column][row] = below;
      }
    }
  }
};

template <class Real>
struct PortableComplex {
  struct [[gnu::may_alias]] Element {
    Real real;
    Real imaginary;
  };
  using Vector = Element;
  static constexpr int lanes = 1;

  static Vector zero() { return {}; }
  static Vector load(const Element* source) { return *source; }
  static Vector broadcast(const Element* source) { return *source; }
  static void store(Element* destination, Vector value) { *destination = value; }
  static Vector multiply(Vector left, Vector right) {
    return {left.real * right.real - left.imaginary * right.imaginary,
            left.real * right.imaginary + left.imaginary * right.real};
  }
  static Vector multiply_add(Vector left, Vector right, Vector addend) {
    const Vector product = multiply(left, right);
    return {product.real + addend.real, product.imaginary + addend.imaginary};
  }
  static void transpose(Vector* /*rows*/) {}
};

}  // namespace

constinit const Microkernel portable_f32 = assemble<PortableReal<float>, 5, 2>();
constinit const Microkernel portable_f64 = assemble<PortableReal<double>, 5, 2>();
constinit const Microkernel portable_c64 = assemble<PortableComplex<float>, 3, 2>();
constinit const Microkernel portable_c128 = assemble<PortableComplex<double>, 3, 2>();

}  // namespace gemmsmith::detail::cpu
