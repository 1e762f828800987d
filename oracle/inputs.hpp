// A problem with data for it.
#pragma once

#include <cstdint>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "oracle/host_operand.hpp"

namespace gemmsmith::oracle {

struct HostTable {
  TableData Operands::* slot;  ///< Null for the input of a post-op.
  Table table;
  HostOperand values;

  /// The entry that lies over an element.
  [[nodiscard]] double over(const Place& place) const;
};

/// An output besides D.
struct HostOutput {
  Memory Operands::* slot;
  const char* name;
  HostOperand values;
};

struct Inputs {
  Problem problem;
  Scalar alpha;
  Scalar beta;
  Data data;
  HostOperand a;
  HostOperand b;  ///< Column-major if the problem's B is packed.
  /// Empty unless the problem describes a C. If it does not, `d` holds C.
  HostOperand c;
  /// As it is before the product. Whatever the product must not read is left as guards.
  HostOperand d;
  std::vector<HostTable> tables;    ///< Those of post-ops are in their order.
  std::vector<HostOutput> outputs;  ///< All guards.

  /// The problem must be valid.
  explicit Inputs(Problem described, Scalar alpha_value = 1.0, Scalar beta_value = 0.0, Data kind = Data::random,
                  std::uint64_t seed = 1);

  [[nodiscard]] const HostOperand& addend() const { return problem.c ? c : d; }
  /// Null if the problem has no such table.
  [[nodiscard]] const HostTable* find(TableData Operands::* slot) const;
};

}  // namespace gemmsmith::oracle
