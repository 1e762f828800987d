// Turns finished sums into elements of one matrix of D, for kernels that do so one at a time.
#pragma once

#include "cuda/kernels/elements.cuh"

namespace gemmsmith::detail::cuda {

template <int SumType, int CType, int DType>
class Output {
 public:
  Output(const StridedProduct& product, long long matrix)
      : product_(product),
        alpha_(scalar<SumType>(product.alpha)),
        beta_(scalar<SumType>(product.beta)),
        c_(is_zero(product.beta) ? nullptr : product.c.matrix<const Stored<CType>>(product.batch, matrix)),
        d_(product.d.matrix<Stored<DType>>(product.batch, matrix)) {}

  void write(long long row, long long column, Stored<SumType> sum) const {
    Stored<SumType> value = alpha_ * sum;
    if (c_ != nullptr) {
      Stored<SumType> addend =
          convert<SumType, CType>(c_[row * product_.c.row_stride + column * product_.c.column_stride]);
      if constexpr (is_complex(SumType)) addend.imaginary = product_.c.conjugate ? -addend.imaginary : addend.imaginary;
      value = multiply_add(beta_, addend, value);
    }
    d_[row * product_.d.row_stride + column * product_.d.column_stride] = narrow<DType, SumType>(value);
  }

 private:
  const StridedProduct& product_;
  Stored<SumType> alpha_;
  Stored<SumType> beta_;
  const Stored<CType>* c_;
  Stored<DType>* d_;
};

}  // namespace gemmsmith::detail::cuda
