// Inputs on a device, ready to be multiplied and judged.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "oracle/reference.hpp"

namespace gemmsmith::oracle {

class DeviceFixture {
 public:
  /// Holds `sets` equal copies of the operands, which benchmarks rotate through.
  DeviceFixture(const Device& device, Inputs inputs, std::size_t sets = 1);

  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  [[nodiscard]] std::size_t sets() const { return sets_; }

  /// Grows the workspace, which invalidates the operands handed out before. It starts out full of guard bytes.
  void reserve_workspace(std::size_t bytes);
  [[nodiscard]] Operands operands(std::size_t set = 0) const;

  /// These three concern the first set.
  void restore_d();
  [[nodiscard]] HostOperand read_d() const;
  /// With the output scale that is on the device, if the problem has one.
  [[nodiscard]] Verdict judge(const HostOperand& d) const;

  /// Restores D, runs the plan on the default stream, and judges all its outputs.
  Verdict check(const Plan& plan);

 private:
  [[nodiscard]] Slots slots_of(std::size_t set) const;
  [[nodiscard]] HostOperand read_output(std::size_t index) const;

  Device device_;
  Inputs inputs_;
  Reference reference_;
  std::size_t sets_;
  Buffer a_;
  Buffer b_;
  Buffer c_;
  Buffer d_;
  std::vector<Buffer> tables_;
  std::vector<Buffer> outputs_;
  std::vector<Buffer> arrays_;
  std::vector<std::vector<TableData>> post_op_inputs_;  ///< Of each set, as the next is.
  std::vector<Slots> slots_;
  Buffer workspace_;
};

/// A plan for each of the candidates, built on several threads because compiling is slow.
std::vector<Plan> plan_each(const Device& device, const Problem& problem,
                            std::span<const Explanation::Candidate> candidates, const Limits& limits = {});

}  // namespace gemmsmith::oracle
