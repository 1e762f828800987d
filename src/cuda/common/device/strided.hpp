// Operands as kernels receive them. Shared with the host, so plain C++ without headers.
#pragma once

namespace gemmsmith::detail::cuda {

inline constexpr int batch_rank = 4;

struct BatchExtents {
  long long extents[batch_rank];
  bool is_flat;  ///< All but the first are 1.
};

/// The distance to matrix number `index`, the last batch dimension counting fastest.
template <class Index>
constexpr long long offset_in_batch(const BatchExtents& batch, const long long (&strides)[batch_rank], Index index) {
  // Each turn of the loop waits for a parameter, which a short kernel feels.
  if (batch.is_flat) return static_cast<long long>(index) * strides[0];
  long long offset = 0;
  for (int dimension = batch_rank - 1; dimension >= 0 && index != 0; --dimension) {
    const auto extent = static_cast<Index>(batch.extents[dimension]);
    if (index < extent) return offset + static_cast<long long>(index) * strides[dimension];
    if (extent == 1) continue;
    offset += static_cast<long long>(index % extent) * strides[dimension];
    index /= extent;
  }
  return offset;
}

/// Strides count elements.
struct Strided {
  void* data;
  long long row_stride;
  long long column_stride;
  long long batch_strides[batch_rank];
  bool conjugate;
  bool is_pointer_array;  ///< `data` has a pointer to each matrix, and the batch strides count those.

  template <class Index>
  [[nodiscard]] constexpr long long batch_offset(const BatchExtents& batch, Index index) const {
    return offset_in_batch(batch, batch_strides, index);
  }

  /// The first element of the matrix that batch_offset() puts at `offset`.
  template <class Element>
  [[nodiscard]] Element* matrix_at(long long offset) const {
    Element* const first =
        is_pointer_array ? static_cast<Element* const*>(data)[offset] : static_cast<Element*>(data) + offset;
#ifdef __CUDACC_RTC__
    // Or a pointer from an array would make every access a slower, generic one.
    unsigned long global = 0;
    asm("cvta.to.global.u64 %0, %1;" : "=l"(global) : "l"(first));
    return static_cast<Element*>(__cvta_global_to_generic(global));
#else
    return first;
#endif
  }

  template <class Element, class Index>
  [[nodiscard]] Element* matrix(const BatchExtents& batch, Index index) const {
    return matrix_at<Element>(batch_offset(batch, index));
  }
};

struct ScalarParts {
  double real;
  double imaginary;
  // A kernel that is short of registers would repeat this slow conversion at each use.
  float narrow_real;
  float narrow_imaginary;
};

/// See skip_flag.cuh.
inline constexpr int skip_flag_bytes = 1024;
struct SkipFlagArgument {
  const void* bytes;
  bool skips_if_raised;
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
