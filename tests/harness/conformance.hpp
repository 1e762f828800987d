// Runs the kernels that accept a problem against the reference.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "oracle/inputs.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/formulas.hpp"

namespace gemmsmith::test {

struct Case {
  Problem problem;
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  Limits limits{};
  oracle::Spread spread = oracle::Spread::balanced;
};

/// The part of a kernel's name that is compiled in.
std::string variant_of(const std::string& kernel);

class Conformance {
 public:
  /// Compiling every GPU variant in every form takes many minutes, so only a principal form does, unless
  /// GEMMSMITH_TEST_EXHAUSTIVE is set. The others take the planner's choice and a sample that differs with the form.
  Conformance(Device device, const Form& form);

  /// On random data, and exactly on small integers. Only kernels with `part` in their names are run.
  void check(const Case& one, const std::string& part = {});

  // The groups of cases.
  void check_tile_edges();
  void check_shapes();
  void check_scalars();
  void check_strides();
  void check_batches();
  void check_pointer_arrays();
  void check_triangles();
  /// `formula` has this suite's form.
  void check_formula(const FormulaForm& formula);
  /// Likewise. Each size takes several spreads of its groups.
  void check_experts(const ExpertForm& experts, std::span<const ExpertForm::Size> sizes);

  /// One line for each wrong result.
  [[nodiscard]] const std::vector<std::string>& faults() const { return faults_; }
  [[nodiscard]] std::size_t runs() const { return runs_; }

 private:
  [[nodiscard]] std::vector<Plan> plans_for(const Case& one, const std::string& part = {}) const;
  void run(const std::vector<Plan>& plans, const Case& one, oracle::Data data);
  [[nodiscard]] bool is_sampled(const std::string& kernel) const;

  Device device_;
  Form form_;
  bool takes_all_;
  std::string salt_ = form_.name();  ///< Gives each form another sample.
  std::vector<std::string> faults_;
  std::size_t runs_ = 0;
};

}  // namespace gemmsmith::test
