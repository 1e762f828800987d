// Facts about post-ops.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "gemmsmith/epilogue.hpp"

namespace gemmsmith::detail {

/// What an op makes of integers, given whole parameters.
enum class OpRange : std::uint8_t { reals, integers, zero_or_one };

struct OpFacts {
  std::string_view name;
  OpRange range = OpRange::reals;
  Arity arity{};
  double default_alpha = 0;
  double default_beta = 0;
};

/// Indexed by Op.
inline constexpr auto op_facts = std::to_array<OpFacts>({
    {"relu", OpRange::integers, {0, 1}, 0},
    {"elu", OpRange::reals, {0, 1}, 1},
    {"linear", OpRange::integers, {0, 2}, 1, 0},
    {"clip",
     OpRange::integers,
     {0, 2},
     -std::numeric_limits<double>::infinity(),
     std::numeric_limits<double>::infinity()},
    {"pow", OpRange::reals, {0, 2}, 1, 1},
    {"logistic"},
    {"swish", OpRange::reals, {0, 1}, 1},
    {"soft_relu", OpRange::reals, {0, 1}, 1},
    {"mish"},
    {"hardsigmoid", OpRange::reals, {0, 2}, 1.0 / 6, 0.5},
    {"hardswish", OpRange::reals, {0, 2}, 1.0 / 6, 0.5},
    {"gelu_erf"},
    {"gelu_tanh"},
    {"abs", OpRange::integers},
    {"exp"},
    {"log"},
    {"sqrt"},
    {"square", OpRange::integers},
    {"tanh"},
    {"round", OpRange::integers},
    {"add", OpRange::integers, {1, 0}},
    {"sub", OpRange::integers, {1, 0}},
    {"mul", OpRange::integers, {1, 0}},
    {"div", OpRange::reals, {1, 0}},
    {"min", OpRange::integers, {1, 0}},
    {"max", OpRange::integers, {1, 0}},
    {"ge", OpRange::zero_or_one, {1, 0}},
    {"gt", OpRange::zero_or_one, {1, 0}},
    {"le", OpRange::zero_or_one, {1, 0}},
    {"lt", OpRange::zero_or_one, {1, 0}},
    {"eq", OpRange::zero_or_one, {1, 0}},
    {"ne", OpRange::zero_or_one, {1, 0}},
    {"prelu", OpRange::integers, {1, 0}},
    {"sum", OpRange::integers, {1, 2}, 1, 0},
    {"select", OpRange::integers, {2, 0}},
    {"relu_gradient", OpRange::reals, {1, 1}, 0},
    {"swish_gradient", OpRange::reals, {1, 1}, 1},
    {"gelu_erf_gradient", OpRange::reals, {1, 0}},
    {"gelu_tanh_gradient", OpRange::reals, {1, 0}},
});

constexpr const OpFacts& facts(Op op) { return op_facts[static_cast<std::size_t>(op)]; }

}  // namespace gemmsmith::detail
