// Facts about element types.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail {

struct TypeFacts {
  std::string_view name;
  int bytes;
  bool is_complex;
  bool is_double;
};

/// Indexed by DType.
inline constexpr std::array<TypeFacts, 6> type_facts{{
    {"f32", 4, false, false},
    {"f64", 8, false, true},
    {"f16", 2, false, false},
    {"bf16", 2, false, false},
    {"c64", 8, true, false},
    {"c128", 16, true, true},
}};

constexpr const TypeFacts& facts(DType type) { return type_facts[static_cast<std::size_t>(type)]; }
constexpr int bytes_of(DType type) { return facts(type).bytes; }

/// The least alignment that an element may have: a complex number needs only that of its parts.
constexpr int natural_alignment(DType type) { return facts(type).is_complex ? bytes_of(type) / 2 : bytes_of(type); }

}  // namespace gemmsmith::detail
