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
  int parameters = 0;  ///< Alpha comes first.
  double default_alpha = 0;
  double default_beta = 0;
};

/// Indexed by Op.
inline constexpr std::array<OpFacts, 35> op_facts{{
    {"relu", 1, 0},
    {"elu", 1, 1},
    {"linear", 2, 1, 0},
    {"clip", 2, -std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()},
    {"pow", 2, 1, 1},
    {"logistic"},
    {"swish", 1, 1},
    {"soft_relu", 1, 1},
    {"mish"},
    {"hardsigmoid", 2, 1.0 / 6, 0.5},
    {"hardswish", 2, 1.0 / 6, 0.5},
    {"gelu_erf"},
    {"gelu_tanh"},
    {"abs"},
    {"exp"},
    {"log"},
    {"sqrt"},
    {"square"},
    {"tanh"},
    {"round"},
    {"add"},
    {"sub"},
    {"mul"},
    {"div"},
    {"min"},
    {"max"},
    {"ge"},
    {"gt"},
    {"le"},
    {"lt"},
    {"eq"},
    {"ne"},
    {"prelu"},
    {"sum", 2, 1, 0},
    {"select"},
}};

constexpr const OpFacts& facts(Op op) { return op_facts[static_cast<std::size_t>(op)]; }

/// How many tables an op reads.
constexpr int inputs_of(Op op) { return op == Op::select ? 2 : op >= Op::add ? 1 : 0; }

}  // namespace gemmsmith::detail
