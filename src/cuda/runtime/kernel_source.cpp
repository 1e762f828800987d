#include "cuda/runtime/kernel_source.hpp"

#include <algorithm>
#include <tuple>

#include "jit/embedded_files.hpp"
#include "problem/roles.hpp"
#include "support/format.hpp"

namespace gemmsmith::detail::cuda {

int KernelSource::constant(std::string_view constant_name) const {
  return std::ranges::find(constants, constant_name, &Constant::name)->value;
}

std::string KernelSource::text() const {
  std::string text;
  for (const RoleFacts& role : role_facts)
    text += concat("[[maybe_unused]] constexpr int role_", role.key, " = ", static_cast<int>(role.role), ";\n");
  text += "namespace variant {\n";
  for (const Constant& one : constants)
    text += concat("[[maybe_unused]] constexpr int ", one.name, " = ", one.value, ";\n");
  for (const int& code : formula) text += concat(&code == formula.data() ? "constexpr int formula[] = {" : ", ", code);
  return concat(text, formula.empty() ? "" : "};\n", "}\n", generate == nullptr ? "" : generate(*this), "#include \"",
                embedded_file(concat("/", name, ".cu")).path, "\"\n");
}

std::string KernelSource::label() const {
  std::string text(name);
  for (const Constant& one : constants) text += concat(" ", one.name, "=", one.value);
  for (const int& code : formula) text += concat(&code == formula.data() ? " formula=" : ",", code);
  return text;
}

bool KernelSource::operator<(const KernelSource& other) const {
  return std::tie(name, constants, formula) < std::tie(other.name, other.constants, other.formula);
}

}  // namespace gemmsmith::detail::cuda
