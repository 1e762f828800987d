// Problems that between them use every part of the formula.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/harness/forms.hpp"

namespace gemmsmith::test {

struct FormulaForm {
  std::string name;
  Form form;
  /// Adds tables and an epilogue that fit the problem's extents.
  std::function<void(Problem&)> add;
  bool packs_b = false;  ///< In the layout that the device under test chooses.

  [[nodiscard]] Problem padded(std::int64_t m, std::int64_t n, std::int64_t k, const Batch& batch = {}) const;
};

const std::vector<FormulaForm>& all_formulas();

/// A tight row-major table with its own entries for each matrix of the batch.
Table batched(Table table, const Batch& batch);

}  // namespace gemmsmith::test
