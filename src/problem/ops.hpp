// Facts about post-ops.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <string_view>

#include "gemmsmith/epilogue.hpp"

namespace gemmsmith::detail {

struct OpFacts {
  std::string_view name;
  Arity arity{};
  double default_alpha = 0;
  double default_beta = 0;
};

/// Indexed by Op.
inline constexpr auto op_facts = std::to_array<OpFacts>({
    {"relu", {0, 1}, 0},
    {"elu", {0, 1}, 1},
    {"linear", {0, 2}, 1, 0},
    {"clip", {0, 2}, -std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()},
    {"pow", {0, 2}, 1, 1},
    {"logistic"},
    {"swish", {0, 1}, 1},
    {"soft_relu", {0, 1}, 1},
    {"mish"},
    {"hardsigmoid", {0, 2}, 1.0 / 6, 0.5},
    {"hardswish", {0, 2}, 1.0 / 6, 0.5},
    {"gelu_erf"},
    {"gelu_tanh"},
    {"abs"},
    {"exp"},
    {"log"},
    {"sqrt"},
    {"square"},
    {"tanh"},
    {"round"},
    {"add", {1, 0}},
    {"sub", {1, 0}},
    {"mul", {1, 0}},
    {"div", {1, 0}},
    {"min", {1, 0}},
    {"max", {1, 0}},
    {"ge", {1, 0}},
    {"gt", {1, 0}},
    {"le", {1, 0}},
    {"lt", {1, 0}},
    {"eq", {1, 0}},
    {"ne", {1, 0}},
    {"prelu", {1, 0}},
    {"sum", {1, 2}, 1, 0},
    {"select", {2, 0}},
});

constexpr const OpFacts& facts(Op op) { return op_facts[static_cast<std::size_t>(op)]; }

}  // namespace gemmsmith::detail
