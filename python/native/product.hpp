// The arguments of gemmsmith.matmul(), as a problem and its operands.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "python/native/shapes.hpp"

namespace gemmsmith::python {

/// The arguments must outlive any run. Its public data can be used without the GIL.
class Product {
 public:
  /// `keywords` are those of gemmsmith.matmul(), with each array in a form that array_of() takes. With `planned`,
  /// this becomes a run of the plan that was made for that, or says what differs.
  Product(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, const Product* planned = nullptr);
  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;
  ~Product() = default;

  /// For one that is kept only as a description.
  void release_arrays();
  /// The problem as matmul() plans it: on a GPU, with the alignments that the addresses have.
  [[nodiscard]] Problem aligned_problem() const;

  int device = on_cpu;
  Problem problem;
  Operands operands;
  PlanOptions options;

 private:
  /// An array, or a number in its place.
  struct Argument {
    std::size_t role = 0;
    std::size_t post_op = 0;
    Layout layout{};  ///< Without strides.
    Placement placement{};
    void* data = nullptr;
    std::optional<double> number{};
    nb::object owner{};
  };

  Product(const Array& a, const Array& b, nb::handle out, const nb::dict& keywords, const Product* planned);
  void read_post_op(nb::handle step);
  [[nodiscard]] bool is_whole_bias(std::size_t role, nb::handle number) const;
  void add(std::size_t role, nb::handle value, Group group = {1, 1});
  void add(std::size_t role, const Array& array, Group group = {1, 1});
  void assemble();
  void conform_to(const Product& planned);

  Shapes shapes_;
  std::vector<Argument> arguments_;
  std::vector<TableData> post_op_inputs_;
};

/// Reads a keyword that is neither an array nor the post-ops.
void read_option(std::string_view name, nb::handle value, Problem& problem, Operands& operands, PlanOptions& options);

/// A pair of positive sizes.
Group group_of(std::string_view name, nb::handle value);

}  // namespace gemmsmith::python
