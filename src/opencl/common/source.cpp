#include "opencl/common/source.hpp"

#include <algorithm>
#include <locale>
#include <set>

#include "jit/embedded_files.hpp"
#include "opencl/common/operands.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::opencl {
namespace {

/// Drivers differ in how they find headers, so each file is written in where it is first included.
void append_file(std::string& text, std::string_view path, std::set<std::string_view>& included) {
  if (!included.insert(path).second) return;
  std::string_view rest = embedded_file(path).text;
  constexpr std::string_view directive = "#include \"";
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (number == 1) text += concat("#line 1 \"", path, "\"\n");
    if (line.starts_with(directive)) {
      append_file(text, line.substr(directive.size(), line.rfind('"') - directive.size()), included);
      text += concat("#line ", number + 1, " \"", path, "\"\n");
    } else {
      text.append(line == "#pragma once" ? "" : line).append("\n");
    }
  }
}

int code_of(const Auxiliary& auxiliary, const Task& task) {
  const std::int64_t group_along_k = auxiliary.group_along_k();
  const bool is_inside_sum = task.formula.is_inside_sum(auxiliary.role);
  const std::pair<AuxiliaryFlag, bool> flags[] = {
      {auxiliary_on_host, auxiliary.on_host},
      {auxiliary_varies_by_row, auxiliary.varies_by_row()},
      {auxiliary_varies_by_column, auxiliary.varies_by_column()},
      {auxiliary_has_row_groups, auxiliary.group_rows != 1},
      {auxiliary_has_column_groups, auxiliary.group_columns != 1},
      {auxiliary_is_batched, auxiliary.layout.batch_strides != BatchStrides{} && auxiliary.role != Role::old_d},
      {auxiliary_is_inside_sum, is_inside_sum},
      {auxiliary_is_steady,
       is_inside_sum && (!auxiliary.varies_along_k() || (group_along_k % 8 == 0 && task.grouping != Grouping::k))},
      {auxiliary_is_old_d, auxiliary.role == Role::old_d}};
  auto code = static_cast<int>(auxiliary.layout.type);
  for (const auto& [flag, is_set] : flags) code += is_set ? int{flag} : 0;
  return code;
}

void define_formula(KernelSource& source, const Task& task) {
  const Formula& formula = task.formula;
  for (const RoleFacts& role : role_facts) {
    std::string macro = concat(role.key, "_AUXILIARY");
    for (char& letter : macro) letter = std::toupper(letter, std::locale::classic());
    source.define(macro, formula.index_of(role.role));
  }
  std::string codes;
  std::string auxiliaries;
  int index = 0;
  for (Auxiliary auxiliary : formula.auxiliaries) {
    // A host scalar travels as a number of the kernel's own precision.
    if (auxiliary.on_host && auxiliary.layout.type == DType::f64 && !needs_f64(task))
      auxiliary.layout.type = DType::f32;
    codes += concat("(auxiliary) == ", index, " ? ", code_of(auxiliary, task), " : ");
    auxiliaries += concat(" apply(", index++, ")");
  }
  std::string post_ops;
  index = 0;
  for (const NormalPostOp& post_op : formula.post_ops) {
    post_ops += concat(" apply(", index++, ", ", static_cast<int>(post_op.op), ", ", post_op.auxiliary, ")");
  }
  source.define("AUXILIARIES", formula.auxiliaries.size())
      .define("AUXILIARY_CODE(auxiliary)", concat("(", codes, "0)"))
      .define("FOR_EACH_AUXILIARY(apply)", auxiliaries)
      .define("FOR_EACH_POST_OP(apply)", post_ops)
      .define("GATE_ACTIVATION", formula.gate_gradient.value_or(NormalGate{}).activation)
      .define("GATE_ENTRY", formula.auxiliaries.size() + formula.post_ops.size())
      .define("GROUPING", task.grouping)
      .define("OVERFLOW", formula.overflow)
      .define("IS_STOCHASTIC", formula.rounding == Rounding::stochastic)
      .define("IS_TRANSPOSED", formula.is_transposed)
      .define("TRIANGLE", triangle_sign(task.triangle))
      .define("IS_MIRRORED", task.is_mirrored);
}

}  // namespace

KernelSource::KernelSource(std::string_view name, int items, std::size_t parameter_bytes, const Hardware& hardware,
                           bool real_is_f64)
    : name_(name), items_(items), parameter_bytes_(parameter_bytes), prelude_(concat("// ", name, "\n")) {
  prelude_.reserve(2048);
  define("ITEMS", items)
      .define("IS_CPU", hardware.is_cpu)
      .define("HAS_F64", hardware.has_f64)
      .define("REAL_IS_F64", real_is_f64);
  prelude_ += hardware.preamble;
}

KernelSource& KernelSource::define(std::string_view macro, std::string_view text) {
  prelude_.append("#define ").append(macro).append(" ").append(text).append("\n");
  return *this;
}

std::string KernelSource::text() const {
  std::string text = prelude_;
  std::set<std::string_view> included;
  append_file(text, embedded_file(concat("/", name_, ".cl")).path, included);
  return text;
}

bool needs_f64(const Task& task) { return facts(epilogue_type(task)).is_double; }

KernelSource product_source(std::string_view name, int items, const Task& task, const Hardware& hardware) {
  const DType sum = compute_type(task);
  const bool value_is_integer = is_integer(epilogue_type(task));
  // An integer that is stored as a float is rounded once only if it passes through f64.
  KernelSource source(name, items, sizeof(Product), hardware,
                      needs_f64(task) || (value_is_integer && hardware.has_f64));
  source.define("A_TYPE", task.a.type)
      .define("B_TYPE", task.b.type)
      .define("C_TYPE", task.c.type)
      .define("D_TYPE", task.d.type)
      .define("A_PACKING", std::to_string(task.a.packing) + "UL")
      .define("B_PACKING", std::to_string(task.b.packing) + "UL")
      .define("SUM", sum == DType::s32      ? "int"
                     : sum == DType::s64    ? "long"
                     : facts(sum).is_double ? "double"
                                            : "float")
      .define("SUM_IS_INTEGER", is_integer(sum))
      .define("VALUE_IS_INTEGER", value_is_integer)
      .define("IS_COMPLEX", facts(sum).is_complex)
      .define("STORES_SUMS",
              task.formula.is_empty() && task.d.type == sum && !is_integer(sum) && task.triangle == Triangle::none);
  define_formula(source, task);
  return source;
}

}  // namespace gemmsmith::detail::opencl
