#include "blas/gemm.hpp"

#include <algorithm>

#include "gemmsmith/cpu.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/matmul.hpp"

namespace gemmsmith::blas {
namespace {

/// Below this many multiply-adds, finding a plan takes longer than it can save.
constexpr double max_unplanned_work = 3e5;

bool has_contiguous_rows(const Gemm& gemm, int operation) {
  return (gemm.order == row_major) == (operation == as_is || operation == conjugate);
}

Layout layout_of(const Gemm& gemm, DType type, const Factor& factor) {
  const bool by_rows = has_contiguous_rows(gemm, factor.operation);
  return {.type = type,
          .row_stride = by_rows ? factor.leading : 1,
          .column_stride = by_rows ? 1 : factor.leading,
          .conjugate = factor.operation >= conjugate_transpose && type >= DType::c64};
}

Factor result_of(const Gemm& gemm) { return {as_is, gemm.c, gemm.c_leading, gemm.c_batch_stride}; }

[[gnu::always_inline]] inline void multiply_unplanned(const Gemm& gemm, const void* a, const void* b, void* c) {
  cpu::batch_reduce({gemm.m, gemm.n, gemm.k, layout_of(gemm, gemm.input, gemm.a), layout_of(gemm, gemm.input, gemm.b),
                     layout_of(gemm, gemm.output, result_of(gemm)), gemm.alpha, gemm.beta},
                    {&a, 1}, {&b, 1}, c);
}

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

[[gnu::noinline]] void multiply_planned(const Gemm& gemm) {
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
  } catch (const Error&) {
    // C is untouched. Other libraries compute even where operands overlap, and programs have come to rely on it.
    multiply_one_by_one(gemm);
  }
}

}  // namespace

bool is_valid(const Routine& routine, const Gemm& gemm) {
  // Positions are those of CBLAS, where a strided batch has a stride after each leading dimension.
  const int extra = gemm.batching == Gemm::Batching::strided ? 1 : 0;
  const auto reject = [&](int position, int swapped_position) {
    routine.reject(position - (gemm.is_cblas ? 0 : 1), gemm.order == row_major && extra == 0 ? swapped_position : 0);
    return false;
  };
  const auto is_known = [](int operation) { return operation >= as_is && operation <= conjugate; };
  const auto is_short = [&](const Factor& factor, std::int64_t rows, std::int64_t columns) {
    return factor.leading < std::max<std::int64_t>(has_contiguous_rows(gemm, factor.operation) ? columns : rows, 1);
  };
  if (gemm.order != row_major && gemm.order != column_major) return reject(1, 1);
  if (!is_known(gemm.a.operation)) return reject(2, 2);
  if (!is_known(gemm.b.operation)) return reject(3, 3);
  if (gemm.m < 0) return reject(4, 5);
  if (gemm.n < 0) return reject(5, 4);
  if (gemm.k < 0) return reject(6, 6);
  if (is_short(gemm.a, gemm.m, gemm.k)) return reject(9, 11);
  if (is_short(gemm.b, gemm.k, gemm.n)) return reject(11 + extra, 9);
  if (is_short(result_of(gemm), gemm.m, gemm.n)) return reject(14 + 2 * extra, 14);
  return gemm.count >= 0 || reject(16 + 2 * extra, 16);
}

void multiply(const Routine& routine, const Gemm& gemm) noexcept {
  if ((gemm.k == 0 || gemm.alpha == 0.0) && gemm.beta == 1.0) return;
  try {
    const double work = static_cast<double>(gemm.m) * static_cast<double>(gemm.n) * static_cast<double>(gemm.k);
    if (gemm.batching == Gemm::Batching::none && work <= max_unplanned_work) {
      multiply_unplanned(gemm, gemm.a.data, gemm.b.data, gemm.c);
    } else {
      multiply_planned(gemm);
    }
  } catch (const std::exception& error) {
    routine.warn(error.what());
  }
}

}  // namespace gemmsmith::blas
