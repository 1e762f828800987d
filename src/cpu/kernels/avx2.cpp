// AVX2 with FMA. Six rows of two vectors fill twelve of the sixteen registers, and leave three for A and B.
// The multiply-add is written out, because g++ otherwise picks forms that move the sums between registers.
#include <immintrin.h>

#include "cpu/kernels/assemble.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Avx2F32 {
  using Element = float;
  using Vector = __m256;
  static constexpr int lanes = 8;

  static Vector zero() { return _mm256_setzero_ps(); }
  static Vector load(const float* source) { return _mm256_loadu_ps(source); }
  static Vector broadcast(const float* source) { return _mm256_set1_ps(*source); }
  static void store(float* destination, Vector value) { _mm256_storeu_ps(destination, value); }
  static Vector multiply(Vector left, Vector right) { return _mm256_mul_ps(left, right); }
  static Vector multiply_add(Vector left, Vector right, Vector addend) {
    asm("vfmadd231ps %2, %1, %0" : "+x"(addend) : "x"(left), "x"(right));
    return addend;
  }

  [[gnu::always_inline]] static void transpose(Vector (&rows)[lanes]) {
    Vector quads[lanes];  // Each half holds one column of four rows.
#pragma GCC unroll 2
    for (int first = 0; first < lanes; first += 4) {
      const Vector low01 = _mm256_unpacklo_ps(rows[first], rows[first + 1]);
      const Vector high01 = _mm256_unpackhi_ps(rows[first], rows[first + 1]);
      const Vector low23 = _mm256_unpacklo_ps(rows[first + 2], rows[first + 3]);
      const Vector high23 = _mm256_unpackhi_ps(rows[first + 2], rows[first + 3]);
      quads[first] = _mm256_shuffle_ps(low01, low23, 0x44);
      quads[first + 1] = _mm256_shuffle_ps(low01, low23, 0xEE);
      quads[first + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
      quads[first + 3] = _mm256_shuffle_ps(high01, high23, 0xEE);
    }
#pragma GCC unroll 4
    for (int column = 0; column < 4; ++column) {
      rows[column] = _mm256_permute2f128_ps(quads[column], quads[column + 4], 0x20);
      rows[column + 4] = _mm256_permute2f128_ps(quads[column], quads[column + 4], 0x31);
    }
  }
};

struct Avx2F64 {
  using Element = double;
  using Vector = __m256d;
  static constexpr int lanes = 4;

  static Vector zero() { return _mm256_setzero_pd(); }
  static Vector load(const double* source) { return _mm256_loadu_pd(source); }
  static Vector broadcast(const double* source) { return _mm256_set1_pd(*source); }
  static void store(double* destination, Vector value) { _mm256_storeu_pd(destination, value); }
  static Vector multiply(Vector left, Vector right) { return _mm256_mul_pd(left, right); }
  static Vector multiply_add(Vector left, Vector right, Vector addend) {
    asm("vfmadd231pd %2, %1, %0" : "+x"(addend) : "x"(left), "x"(right));
    return addend;
  }

  [[gnu::always_inline]] static void transpose(Vector (&rows)[lanes]) {
    const Vector low01 = _mm256_unpacklo_pd(rows[0], rows[1]);
    const Vector high01 = _mm256_unpackhi_pd(rows[0], rows[1]);
    const Vector low23 = _mm256_unpacklo_pd(rows[2], rows[3]);
    const Vector high23 = _mm256_unpackhi_pd(rows[2], rows[3]);
    rows[0] = _mm256_permute2f128_pd(low01, low23, 0x20);
    rows[1] = _mm256_permute2f128_pd(high01, high23, 0x20);
    rows[2] = _mm256_permute2f128_pd(low01, low23, 0x31);
    rows[3] = _mm256_permute2f128_pd(high01, high23, 0x31);
  }
};

}  // namespace

constinit const Microkernel avx2_f32 = assemble<Avx2F32, 6, 2>();
constinit const Microkernel avx2_f64 = assemble<Avx2F64, 6, 2>();

}  // namespace gemmsmith::detail::cpu
