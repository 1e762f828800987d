#include "blas/gemm.hpp"

#include "gemmsmith/matmul.hpp"

namespace gemmsmith::blas {
namespace {

void multiply_one_by_one(const Gemm& gemm) {
  for (std::int64_t index = 0; index < gemm.count; ++index) {
    const auto matrix = [&]<class Void>(Void* data, std::int64_t stride, DType type) -> Void* {
      using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
      if (data == nullptr) return nullptr;
      if (gemm.batching == Gemm::Batching::pointers) return static_cast<Void* const*>(data)[index];
      return static_cast<Byte*>(data) + index * stride * (bits_of(type) / 8);
    };
    multiply_unplanned(gemm, matrix(gemm.a.data, gemm.a.batch_stride, gemm.input),
                       matrix(gemm.b.data, gemm.b.batch_stride, gemm.input),
                       matrix(gemm.c, gemm.c_batch_stride, gemm.output));
  }
}

}  // namespace

void multiply_planned(const Gemm& gemm) {
  const auto batched = [&](DType type, const Factor& factor) {
    Layout layout = layout_of(gemm, type, factor);
    layout.pointer_array = gemm.batching == Gemm::Batching::pointers;
    layout.batch_strides[0] = layout.pointer_array ? 1 : factor.batch_stride;
    return layout;
  };
  try {
    matmul(Device::cpu(),
           {.m = gemm.m,
            .n = gemm.n,
            .k = gemm.k,
            .batch = gemm.count,
            .a = batched(gemm.input, gemm.a),
            .b = batched(gemm.input, gemm.b),
            .d = batched(gemm.output, result_of(gemm))},
           {.a = gemm.a.data, .b = gemm.b.data, .d = gemm.c, .alpha = gemm.alpha, .beta = gemm.beta});
  } catch (const std::exception&) {
    // C is untouched. Other libraries compute even where operands overlap, and programs have come to rely on it. This
    // way also needs no memory for a plan.
    multiply_one_by_one(gemm);
  }
}

}  // namespace gemmsmith::blas
