// The types and layouts that tests are run in.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::test {

/// A problem without its extents.
struct Form {
  DType a = DType::f32;
  DType b = a;
  DType d = a;
  /// 'r' or 'c' for each of A, B and D: row-major or column-major.
  std::string_view orders = "rrr";
  Numerics numerics{};
  /// Whether a GPU runs every compiled variant in this form, rather than a sample of them.
  bool is_principal = false;

  /// Rows or columns start on 16-byte boundaries, with guards between them.
  [[nodiscard]] Problem padded(std::int64_t m, std::int64_t n, std::int64_t k, const Batch& batch = {}) const;
  /// Nothing lies between rows or columns.
  [[nodiscard]] Problem tight(std::int64_t m, std::int64_t n, std::int64_t k, const Batch& batch = {}) const;
  [[nodiscard]] std::string name() const;
};

/// Between them they reach every family of every device.
const std::vector<Form>& all_forms();

}  // namespace gemmsmith::test
