// Operands as kernels receive them. Shared with the host, so plain C++ without headers.
#pragma once

namespace gemmsmith::detail::cuda {

inline constexpr int batch_rank = 4;

struct BatchExtents {
  long long extents[batch_rank];
};

/// Strides count elements.
struct Strided {
  void* data;
  long long row_stride;
  long long column_stride;
  long long batch_strides[batch_rank];
  bool conjugate;

  /// The distance to matrix number `index`, the last batch dimension counting fastest.
  template <class Index>
  [[nodiscard]] constexpr long long batch_offset(const BatchExtents& batch, Index index) const {
    long long offset = 0;
    for (int dimension = batch_rank - 1; dimension >= 0; --dimension) {
      if (index == 0) break;
      const auto extent = static_cast<Index>(batch.extents[dimension]);
      offset += static_cast<long long>(index % extent) * batch_strides[dimension];
      index /= extent;
    }
    return offset;
  }
};

struct ScalarParts {
  double real;
  double imaginary;
};

/// The whole of a product, for kernels that address every operand through its strides.
struct StridedProduct {
  long long m;
  long long n;
  long long k;
  long long matrices;
  BatchExtents batch;
  Strided a;
  Strided b;
  Strided c;
  Strided d;
  ScalarParts alpha;
  ScalarParts beta;
};

}  // namespace gemmsmith::detail::cuda
