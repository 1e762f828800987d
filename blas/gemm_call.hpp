// The arguments of a call of any level 3 routine, whatever its type, its width of integers and its language.
#pragma once

#include <cstdint>

#include "cpu/triangle.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::blas {

/// These have the values that CBLAS gives them. Fortran's routines are column-major.
enum Order : int { row_major = 101, column_major = 102 };
enum Operation : int {
  invalid_operation = 0,
  as_is = 111,
  transpose = 112,
  conjugate_transpose = 113,
  conjugate = 114
};

inline int operation_of(int operation) { return operation; }

inline int operation_of(char letter) {
  switch (letter | ('a' - 'A')) {
    case 'n':
      return as_is;
    case 't':
      return transpose;
    case 'c':
      return conjugate_transpose;
    case 'r':  // OpenBLAS's extension.
      return conjugate;
    default:
      return invalid_operation;
  }
}

inline bool is_known(int operation) { return operation >= as_is && operation <= conjugate; }
inline bool transposes(int operation) { return operation == transpose || operation == conjugate_transpose; }
inline bool is_complex(DType type) { return type == DType::c64 || type == DType::c128; }

/// For the types that the BLAS has, and inline, unlike bits_of().
constexpr std::int64_t element_bytes(DType type) {
  return type == DType::bf16 ? 2 : type == DType::f32 ? 4 : type == DType::c128 ? 16 : 8;
}

struct Operand {
  int operation;
  const void* data;
  std::int64_t leading;
  std::int64_t batch_stride = 0;
};

struct GemmCall {
  enum class Batching : std::uint8_t { none, strided, pointers };

  int order;
  DType input;
  DType output;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Scalar alpha;
  Operand a;
  Operand b;
  Scalar beta;
  void* c;
  std::int64_t c_leading;
  std::int64_t c_batch_stride = 0;
  Batching batching = Batching::none;
  std::int64_t count = 1;
  Triangle triangle = Triangle::none;

  [[nodiscard]] Operand result() const { return {as_is, c, c_leading, c_batch_stride}; }

  /// A column-major product is the row-major one of B and A.
  [[nodiscard]] GemmCall in_row_major() const {
    const bool keeps = order == row_major;
    const auto either = [keeps](const Operand& same, const Operand& other) {
      return Operand{keeps ? same.operation : other.operation, keeps ? same.data : other.data,
                     keeps ? same.leading : other.leading, keeps ? same.batch_stride : other.batch_stride};
    };
    return {row_major,      input,    output, keeps ? m : n,
            keeps ? n : m,  k,        alpha,  either(a, b),
            either(b, a),   beta,     c,      c_leading,
            c_batch_stride, batching, count,  keeps ? triangle : detail::cpu::opposite(triangle)};
  }

  /// Whether the rows of the operand, after its operation, are contiguous.
  [[nodiscard]] bool has_contiguous_rows(const Operand& operand) const {
    return (order == row_major) != transposes(operand.operation);
  }

  /// A leading dimension of 0 suits an empty matrix, as in OpenBLAS.
  [[nodiscard]] bool is_too_short(const Operand& operand, std::int64_t rows, std::int64_t columns) const {
    return operand.leading < (has_contiguous_rows(operand) ? columns : rows);
  }

  [[nodiscard]] Layout layout_of(DType type, const Operand& operand) const {
    const bool by_rows = has_contiguous_rows(operand);
    return {
        .type = type,
        .row_stride = by_rows ? operand.leading : 1,
        .column_stride = by_rows ? 1 : operand.leading,
        .conjugate = (operand.operation == conjugate || operand.operation == conjugate_transpose) && is_complex(type)};
  }
};

}  // namespace gemmsmith::blas
