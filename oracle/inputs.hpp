// A problem with data for it.
#pragma once

#include <cstdint>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "oracle/groups.hpp"
#include "oracle/host_operand.hpp"

namespace gemmsmith::oracle {

/// Every operand of a run in one struct, so that one type of pointer to a member can name any.
struct Slots : Operands, GateOperands {};

struct HostTable {
  TableData Slots::* slot;  ///< Null for the input of a post-op.
  Table table;
  HostOperand values;

  /// The entry that lies over an element.
  [[nodiscard]] double over(const Place& place) const;
};

/// An output besides D.
struct HostOutput {
  Memory Slots::* slot;
  const char* name;
  HostOperand values;
};

/// An input that is no table: indices, a gate's B, or what a gate saved.
struct HostArray {
  ConstMemory Slots::* slot;
  HostOperand values;
};

struct Inputs {
  Problem problem;
  Scalar alpha;
  Scalar beta;
  Data data;
  HostOperand a;
  /// Column-major if the problem's B is packed. If a gate is interleaved, it has the columns of both, the gates' first.
  HostOperand b;
  /// Empty unless the problem describes a C. If it does not, `d` holds C.
  HostOperand c;
  /// As it is before the product. Whatever the product must not read is left as guards.
  HostOperand d;
  std::vector<HostTable> tables;    ///< Those of post-ops are in their order.
  std::vector<HostOutput> outputs;  ///< Guards wherever they are to be written. Amax is the last.
  std::vector<HostArray> arrays;
  std::vector<Slice> groups;  ///< What the ends among the arrays mean.

  /// The problem must be valid.
  explicit Inputs(Problem described, Scalar alpha_value = 1.0, Scalar beta_value = 0.0, Data kind = Data::random,
                  std::uint64_t seed = 1, Spread spread = Spread::balanced);

  [[nodiscard]] const HostOperand& addend() const { return problem.c ? c : d; }
  /// Null if the problem has no such table.
  [[nodiscard]] const HostTable* find(TableData Slots::* slot) const;
  [[nodiscard]] const HostOperand* find_array(ConstMemory Slots::* slot) const;
  [[nodiscard]] bool is_interleaved() const { return problem.epilogue.gate && problem.epilogue.gate->is_interleaved; }
  /// From the first element of `b` to that of the values' weights.
  [[nodiscard]] std::int64_t bytes_to_values() const;
  /// Calls `visit` for the place of each element of a matrix over D that lies past the last group, and so must stay.
  void for_each_spare_place(const HostOperand& output, const std::function<void(const Place&)>& visit) const;
};

}  // namespace gemmsmith::oracle
