// The names of the public enumerations, in both directions, and their other facts.
#include <array>
#include <string>

#include "gemmsmith/problem.hpp"
#include "problem/ops.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith {
namespace {

template <std::size_t Count>
struct Vocabulary {
  std::string_view noun;
  std::array<std::string_view, Count> names;
};

constexpr auto vocabulary(DType /*tag*/) {
  Vocabulary<detail::type_facts.size()> types{"element type", {}};
  for (std::size_t index = 0; index < types.names.size(); ++index) types.names[index] = detail::type_facts[index].name;
  return types;
}
constexpr Vocabulary<8> vocabulary(Math /*tag*/) {
  return {"math mode", {"strict", "split", "tf32", "bf16", "f16", "ieee", "fp8", "int8"}};
}
constexpr Vocabulary<3> vocabulary(Triangle /*tag*/) { return {"triangle", {"none", "upper", "lower"}}; }
constexpr Vocabulary<4> vocabulary(Grouping /*tag*/) { return {"grouping", {"none", "m", "n", "k"}}; }
constexpr Vocabulary<2> vocabulary(Accumulation /*tag*/) { return {"accumulation mode", {"strict", "relaxed"}}; }
constexpr Vocabulary<3> vocabulary(Reproducibility /*tag*/) {
  return {"reproducibility mode", {"deterministic", "invariant", "none"}};
}
constexpr auto vocabulary(Op /*tag*/) {
  Vocabulary<detail::op_facts.size()> ops{"post-op", {}};
  for (std::size_t index = 0; index < ops.names.size(); ++index) ops.names[index] = detail::op_facts[index].name;
  return ops;
}

template <class Enumeration>
std::string_view look_up(Enumeration value) {
  static constexpr auto words = vocabulary(Enumeration{});
  const auto index = static_cast<std::size_t>(value);
  if (index >= words.names.size()) detail::refuse(index, " is no ", words.noun);
  return words.names[index];
}

}  // namespace

std::string_view name_of(DType type) { return look_up(type); }
std::string_view name_of(Math math) { return look_up(math); }
std::string_view name_of(Accumulation accumulation) { return look_up(accumulation); }
std::string_view name_of(Reproducibility reproducibility) { return look_up(reproducibility); }
std::string_view name_of(Op op) { return look_up(op); }
std::string_view name_of(Triangle triangle) { return look_up(triangle); }
std::string_view name_of(Grouping grouping) { return look_up(grouping); }

template <class Enumeration>
Enumeration parse(std::string_view name) {
  static constexpr auto words = vocabulary(Enumeration{});
  std::string choices;
  for (std::size_t index = 0; index < words.names.size(); ++index) {
    if (words.names[index] == name) return static_cast<Enumeration>(index);
    choices.append(index == 0 ? "" : ", ").append(words.names[index]);
  }
  detail::refuse("'", name, "' is no ", words.noun, "; use one of ", choices);
}

template GEMMSMITH_API DType parse<DType>(std::string_view);
template GEMMSMITH_API Math parse<Math>(std::string_view);
template GEMMSMITH_API Accumulation parse<Accumulation>(std::string_view);
template GEMMSMITH_API Reproducibility parse<Reproducibility>(std::string_view);
template GEMMSMITH_API Op parse<Op>(std::string_view);
template GEMMSMITH_API Triangle parse<Triangle>(std::string_view);
template GEMMSMITH_API Grouping parse<Grouping>(std::string_view);

Arity arity_of(Op op) {
  look_up(op);
  return detail::facts(op).arity;
}

int bits_of(DType type) {
  look_up(type);
  return detail::facts(type).bits;
}

}  // namespace gemmsmith
