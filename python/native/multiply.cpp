// Products in one call, and through a plan.
#include <nanobind/stl/string.h>

#include "python/native/bindings.hpp"
#include "python/native/product.hpp"
#include "python/native/replay.hpp"

namespace gemmsmith::python {
namespace {

void multiply(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, nb::handle allocate) {
  Product(a, b, out, keywords).compute(allocate);
}

class PlannedProduct {
 public:
  PlannedProduct(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, bool tunes)
      : product_(a, b, out, keywords), plan_(make_plan(product_, tunes)) {
    product_.release_arrays();
    if (tunes) forget_recordings();
  }

  [[nodiscard]] const Plan& plan() const { return plan_; }

  void run(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, nb::handle allocate) const {
    Product product(a, b, out, keywords, &product_);
    const std::size_t bytes = plan_.workspace_bytes();
    const nb::object workspace = bytes == 0 ? nb::none() : allocate(product.device, bytes);
    if (bytes != 0) product.operands.workspace = {array_of("the workspace", workspace).data, bytes};
    const nb::gil_scoped_release released;
    plan_.run(product.operands, product.options.stream);
  }

 private:
  static Plan make_plan(const Product& product, bool tunes) {
    const nb::gil_scoped_release released;
    PlanOptions options = product.options;
    options.tune = tunes;
    return {open_device(product.device), product.aligned_problem(), options};
  }

  Product product_;
  Plan plan_;
};

}  // namespace

void define_products(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("multiply", multiply, "a"_a, "b"_a, "out"_a, "keywords"_a, "allocate"_a.none());
  nb::class_<PlannedProduct>(module, "Plan")
      .def(nb::init<nb::handle, nb::handle, nb::handle, const nb::dict&, bool>())
      .def_prop_ro("kernel", [](const PlannedProduct& self) { return self.plan().kernel(); })
      .def_prop_ro("workspace_bytes", [](const PlannedProduct& self) { return self.plan().workspace_bytes(); })
      .def("run", &PlannedProduct::run, "a"_a, "b"_a, "out"_a, "keywords"_a, "allocate"_a.none());
}

}  // namespace gemmsmith::python
