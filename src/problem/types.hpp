// Facts about element types.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail {

struct TypeFacts {
  std::string_view name;
  int bits;
  bool is_complex = false;
  bool is_double = false;
  bool is_integer = false;
};

/// Indexed by DType.
inline constexpr std::array<TypeFacts, 21> type_facts{{
    {"f32", 32},
    {.name = "f64", .bits = 64, .is_double = true},
    {"f16", 16},
    {"bf16", 16},
    {.name = "c64", .bits = 64, .is_complex = true},
    {.name = "c128", .bits = 128, .is_complex = true, .is_double = true},
    {"e4m3", 8},
    {"e5m2", 8},
    {"e4m3fnuz", 8},
    {"e5m2fnuz", 8},
    {"e2m1", 4},
    {"e3m0", 4},
    {"e8m0", 8},
    {.name = "s4", .bits = 4, .is_integer = true},
    {.name = "u4", .bits = 4, .is_integer = true},
    {.name = "s8", .bits = 8, .is_integer = true},
    {.name = "u8", .bits = 8, .is_integer = true},
    {.name = "s16", .bits = 16, .is_integer = true},
    {.name = "s32", .bits = 32, .is_integer = true},
    {.name = "s64", .bits = 64, .is_integer = true},
    {.name = "bool", .bits = 8, .is_integer = true},
}};

constexpr const TypeFacts& facts(DType type) { return type_facts[static_cast<std::size_t>(type)]; }
/// Rounded up, so one for a 4-bit type.
constexpr int bytes_of(DType type) { return (facts(type).bits + 7) / 8; }
constexpr bool is_four_bits(DType type) { return facts(type).bits == 4; }
constexpr bool is_integer(DType type) { return facts(type).is_integer; }
constexpr bool is_int8(DType type) { return type == DType::s8 || type == DType::u8; }
constexpr bool is_fp8(DType type) { return type == DType::e4m3 || type == DType::e5m2; }  ///< Not the fnuz forms.
constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr bool is_narrow_integer(DType type) { return is_int8(type) || type == DType::s4 || type == DType::u4; }
/// f16, bf16, f32, f64, c64 or c128.
constexpr bool is_wide_float(DType type) { return !is_integer(type) && facts(type).bits >= 16; }
/// Whether f32 inputs may lose bits.
constexpr bool permits_tf32(Math math) { return math == Math::tf32 || math == Math::bf16 || math == Math::f16; }
/// The type of a complex number's parts. Any other is its own.
constexpr DType part_of(DType type) {
  return type == DType::c64 ? DType::f32 : type == DType::c128 ? DType::f64 : type;
}

/// The least alignment that an element may have: a complex number needs only that of its parts.
constexpr int natural_alignment(DType type) { return facts(type).is_complex ? bytes_of(type) / 2 : bytes_of(type); }

}  // namespace gemmsmith::detail
