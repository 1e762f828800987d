// A product in one call, on views of the caller's memory.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.h"
#include "gemmsmith/plan.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// A matrix, or a batch of them, in memory that the caller owns. matmul() ignores layout.alignment and looks at the
/// address instead, except in an array of pointers, where zero stands for one element on every device.
template <class Void>
struct BasicView {
  BasicMemory<Void> data{};
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Layout layout{};
  Batch batch{};  ///< Where A, B or C has extent 1, it is broadcast to D's extent.

  [[nodiscard]] constexpr BasicView transposed() const {
    BasicView view = *this;
    std::swap(view.rows, view.columns);
    view.layout = layout.transposed();
    return view;
  }
  [[nodiscard]] constexpr BasicView conjugated() const {
    BasicView view = *this;
    view.layout.conjugate = !layout.conjugate;
    return view;
  }
  [[nodiscard]] constexpr BasicView batched(Batch extents, BatchStrides strides) const {
    BasicView view = *this;
    view.batch = extents;
    view.layout.batch_strides = strides;
    return view;
  }
  template <class Other>
    requires(std::is_const_v<Other> && !std::is_const_v<Void>)
  constexpr operator BasicView<Other>() const {
    return {data, rows, columns, layout, batch};
  }
};
using View = BasicView<void>;
using ConstView = BasicView<const void>;

/// The DType of a C++ type. Specialise it to make views of your own half-precision types.
template <class Element>
struct DTypeOf;
template <>
struct DTypeOf<float> : std::integral_constant<DType, DType::f32> {};
template <>
struct DTypeOf<double> : std::integral_constant<DType, DType::f64> {};
template <>
struct DTypeOf<std::complex<float>> : std::integral_constant<DType, DType::c64> {};
template <>
struct DTypeOf<std::complex<double>> : std::integral_constant<DType, DType::c128> {};
template <>
struct DTypeOf<std::int8_t> : std::integral_constant<DType, DType::s8> {};
template <>
struct DTypeOf<std::uint8_t> : std::integral_constant<DType, DType::u8> {};
template <>
struct DTypeOf<std::int16_t> : std::integral_constant<DType, DType::s16> {};
template <>
struct DTypeOf<std::int32_t> : std::integral_constant<DType, DType::s32> {};
template <>
struct DTypeOf<std::int64_t> : std::integral_constant<DType, DType::s64> {};

/// `leading` is the distance between rows, by default `columns`.
template <class Element>
constexpr auto row_major(Element* data, std::int64_t rows, std::int64_t columns,
                         std::optional<std::int64_t> leading = {}) {
  using Result = std::conditional_t<std::is_const_v<Element>, ConstView, View>;
  return Result{data, rows, columns,
                Layout::row_major(DTypeOf<std::remove_const_t<Element>>::value, leading.value_or(columns))};
}

/// `leading` is the distance between columns, by default `rows`.
template <class Element>
constexpr auto column_major(Element* data, std::int64_t rows, std::int64_t columns,
                            std::optional<std::int64_t> leading = {}) {
  return row_major(data, /*rows=*/columns, /*columns=*/rows, leading).transposed();
}

/// Supplies matmul()'s workspace. release() is called once the product is queued, not once it has run, so the memory
/// may be reused only in the order of that stream.
struct Allocator {
  void* (*allocate)(void* context, std::size_t bytes, void* stream) = nullptr;  ///< Returns null on failure.
  void (*release)(void* context, void* memory, void* stream) = nullptr;
  void* context = nullptr;
};

struct MatmulOptions {
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  std::optional<ConstView> c{};    ///< If absent, D itself. A single row or column is broadcast.
  std::optional<Device> device{};  ///< Where the views point. If absent, the CPU.
  Stream stream{};
  Numerics numerics{};
  bool b_is_constant = false;  ///< See Problem.
  Limits limits{};
  Allocator allocator{};  ///< If absent, the device's stream-ordered allocator.
};

/// D = alpha * A * B + beta * C.
GEMMSMITH_API void matmul(const ConstView& a, const ConstView& b, const View& d, const MatmulOptions& options = {});

/// Any problem in one call. Alignments are taken from the addresses, and a workspace is allocated unless the operands
/// bring one.
GEMMSMITH_API void matmul(const Device& device, Problem problem, Operands operands, const Stream& stream = {},
                          PlanOptions options = {}, const Allocator& allocator = {});

}  // namespace gemmsmith
