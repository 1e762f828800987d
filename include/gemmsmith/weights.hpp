// Preparing operands: the layouts that suit a device, copies between layouts, and quantisation.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.h"
#include "gemmsmith/matmul.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

enum class Weights : std::uint8_t {
  strided,  ///< B stays an ordinary matrix, which the caller can fill.
  packed,   ///< B may get an opaque layout, which only repack() and quantize() can fill. It serves every m.
};

struct Layouts {
  Layout a;
  Layout b;
};

/// The layouts in which the device multiplies A and B fastest. They keep the problem's types, conjugation and
/// broadcast batch dimensions; its other strides for A and B are ignored.
GEMMSMITH_API Layouts best_layouts(const Device& device, const Problem& problem, Weights weights = Weights::strided);

/// The bytes from an operand's first element to the end of its last. No stride may be negative.
GEMMSMITH_API std::size_t storage_bytes(const Layout& layout, std::int64_t rows, std::int64_t columns,
                                        const Batch& batch = {});

/// Copies between two layouts of one type, bit for bit, so it both packs and unpacks. Packing new values over old ones
/// updates weights in place: plans and captured graphs stay valid. The views must not overlap.
GEMMSMITH_API void repack(const Device& device, const ConstView& from, const View& to, const Stream& stream = {});

struct QuantizationOutputs {
  Quantization tables{};  ///< Over the matrix, as a Problem takes them. A zero point must have the scale's groups.
  Memory scale{};
  Memory zero_point{};
  bool scale_is_power_of_two = false;  ///< Scales of f32 or bf16 are rounded up to one, as those of e8m0 always are.
};

/// Chooses a scale for each group of a float matrix, and stores the matrix in a type of at most 8 bits. Without zero
/// points a group's largest magnitude becomes the type's largest value; with them its range, which includes 0, fills
/// the type's. A group of zeros gets the scale 1. Infinities and NaN do not count towards a scale, and in FP8 both
/// become NaN.
GEMMSMITH_API void quantize(const Device& device, const ConstView& from, const View& to,
                            const QuantizationOutputs& outputs, const Stream& stream = {});

/// Quantises a matrix twice, each copy with its own groups. A GPU reads it once if the two are contiguous along
/// different dimensions and have groups of 128 along those, as the two products of an FP8 backward pass need them.
GEMMSMITH_API void quantize(const Device& device, const ConstView& from, const View& to,
                            const QuantizationOutputs& outputs, const View& second_to,
                            const QuantizationOutputs& second_outputs, const Stream& stream = {});

}  // namespace gemmsmith
