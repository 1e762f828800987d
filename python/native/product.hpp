// The arguments of gemmsmith.matmul(), as a problem and its operands.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "python/native/shapes.hpp"

namespace gemmsmith::python {

/// What Operands points to.
struct Attachments {
  GateOperands gate;
  std::vector<TableData> post_op_inputs;
};

/// The arguments must outlive any run. Its public data can be used without the GIL.
class Product {
 public:
  /// `keywords` are those of gemmsmith.matmul(), with each array in a form that array_of() takes. With `planned`,
  /// this becomes a run of the plan that was made for that, or says what differs.
  Product(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, const Product* planned = nullptr);
  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;
  ~Product() = default;

  /// Plans and queues it. `allocate` supplies the workspace: see WorkspaceSource.
  void compute(nb::handle allocate) const;

  /// Of each array among the arguments, and null for each number.
  [[nodiscard]] std::vector<void*> addresses() const;
  /// Points `to` at other arrays of the same layouts. `address_of` takes an index into addresses().
  template <class AddressOf>
  void bind(Operands& to, Attachments& attachments, AddressOf address_of) const {
    attachments.post_op_inputs.clear();
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      attach_argument(index, address_of(index), to, attachments);
    }
    to.post_op_inputs = attachments.post_op_inputs;
  }

  /// For one that is kept only as a description.
  void release_arrays();
  /// The problem as matmul() plans it, with what the addresses tell: interleaved gates, and on a GPU alignments.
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
  void read_option(std::string_view name, nb::handle value);
  void read_post_op(nb::handle step);
  [[nodiscard]] bool is_whole_bias(std::size_t role, nb::handle number) const;
  void add(std::size_t role, nb::handle value, Group group = {1, 1});
  void add(std::size_t role, const Array& array, Group group = {1, 1});
  void check_twins() const;
  void assemble();
  void attach_argument(std::size_t index, void* memory, Operands& to, Attachments& attachments) const;
  void conform_to(const Product& planned);

  Shapes shapes_;
  std::vector<Argument> arguments_;
  Attachments attachments_;
};

/// A pair of positive sizes.
Group group_of(std::string_view name, nb::handle value);

}  // namespace gemmsmith::python
