// gemmsmith._gemmsmith, which the package's Python calls. _gemmsmith.pyi has the signatures.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "gemmsmith/gemmsmith.hpp"
#include "python/native/openmp.hpp"
#include "python/native/product.hpp"
#include "python/native/workspace.hpp"
#include "src/cuda/runtime/compiler.hpp"
#include "workload/refuse.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::python {
namespace {

using nb::literals::operator""_a;
using ReleasesGil = nb::call_guard<nb::gil_scoped_release>;

/// The library names the matrices as its formula does.
void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const Status status = error.status();
    std::string message = error.what();
    if (status == Status::invalid_argument && message.starts_with("matmul: ")) {
      message += " (A, B, C and D are the arguments a, b, c and out)";
    }
    const bool is_lacking = status == Status::unsupported || status == Status::unavailable;
    PyObject* const type = status == Status::invalid_argument ? PyExc_ValueError
                           : is_lacking                       ? PyExc_NotImplementedError
                                                              : PyExc_RuntimeError;
    PyErr_Format(type, "%s", message.c_str());  // It replaces what is not UTF-8, as a quoted file may be.
  }
}

void* pointer_of(std::uintptr_t address) { return reinterpret_cast<void*>(address); }  // NOLINT(*-no-int-to-ptr)

void multiply(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, nb::handle allocate) {
  Product product(a, b, out, keywords);
  WorkspaceSource(allocate, product.device).lend([&](const Allocator& allocator) {
    matmul(open_device(product.device), std::move(product.problem), product.operands, product.options.stream,
           product.options, allocator);
  });
}

/// A shortcut for the commonest call, in which the time on the host may exceed a GPU's: two of PyTorch's matrices of
/// one float type, and keywords that are options. Returns a new tensor, or None for any other pair.
nb::object multiply_matrices(nb::handle left, nb::handle right, const nb::dict& keywords, nb::handle allocate) {
  const Array a = input_of("a", left);
  const Array b = input_of("b", right);
  if (a.shape.size() != 2 || b.shape.size() != 2 || a.shape[1] != b.shape[0] || a.device != b.device ||
      a.type != b.type || a.type > DType::c128) {
    return nb::none();
  }
  Problem problem{.m = a.shape[0],
                  .n = b.shape[1],
                  .k = a.shape[1],
                  .a = view_of("a", a).layout,
                  .b = view_of("b", b).layout,
                  .d = Layout::row_major(a.type, b.shape[1])};
  static const nb::handle new_empty = PyUnicode_InternFromString("new_empty");
  nb::object out = left.attr(new_empty)(problem.m, problem.n);
  Operands operands{.a = a.data, .b = b.data, .d = array_of("out", out).data};
  PlanOptions options;
  for (const auto [key, value] : keywords)
    read_option(nb::cast<std::string_view>(key), value, problem, operands, options);
  WorkspaceSource(allocate, a.device).lend([&](const Allocator& allocator) {
    matmul(open_device(a.device), std::move(problem), operands, a.stream, std::move(options), allocator);
  });
  return out;
}

class PlannedProduct {
 public:
  PlannedProduct(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords, bool tunes)
      : product_(a, b, out, keywords), plan_(make_plan(product_, tunes)) {
    product_.release_arrays();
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

/// The fields of gemmsmith.Explanation.
nb::tuple explanation_of(const Device& device, const Problem& problem, const Limits& limits) {
  Explanation explanation;
  {
    const nb::gil_scoped_release released;
    explanation = explain(device, problem, limits);
  }
  nb::dict candidates;
  nb::dict rejections;
  for (const auto& one : explanation.candidates) candidates[one.kernel.c_str()] = one.estimated_seconds;
  for (const auto& one : explanation.rejections) rejections[one.family.c_str()] = one.reason;
  const auto& timing = explanation.timing;
  return nb::make_tuple(workload::label_of(problem), explanation.kernel, explanation.reason,
                        timing ? nb::cast(timing->seconds) : nb::none(),
                        timing ? nb::cast(timing->untuned_seconds) : nb::none(), candidates, rejections);
}

nb::tuple explain_product(nb::handle a, nb::handle b, nb::handle out, const nb::dict& keywords) {
  const Product product(a, b, out, keywords);
  return explanation_of(open_device(product.device), product.aligned_problem(), product.options.limits);
}

/// The whole file is checked before anything is tuned. An interrupt takes effect between problems.
nb::list tune_workload(const nb::bytes& path, std::string_view device_name) {
  const Device device = Device::open(device_name);
  std::vector<workload::Entry> entries = workload::read(path.c_str());
  for (workload::Entry& entry : entries) {
    if (entry.device.empty() || !device.name().starts_with(entry.device)) entry.limits.processors = 0;
    try {
      if (entry.packs_b) entry.problem.b = best_layouts(device, entry.problem, Weights::packed).b;
      explanation_of(device, entry.problem, entry.limits);
    } catch (const Error& error) {
      workload::refuse("{}: {}", entry.origin, error.what());
    }
  }
  nb::list explanations;
  for (const workload::Entry& entry : entries) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    {
      const nb::gil_scoped_release released;
      const Plan plan(device, entry.problem, {.limits = entry.limits, .tune = true});
    }
    explanations.append(explanation_of(device, entry.problem, entry.limits));
  }
  return explanations;
}

/// The strides, the packing and the bytes of a k x n matrix B in the layout that suits the device.
std::tuple<std::array<std::int64_t, 2>, std::uint64_t, std::size_t> best_layout(int device, std::string_view a_type,
                                                                                std::string_view b_type, std::int64_t k,
                                                                                std::int64_t n) {
  constexpr std::int64_t any_m = 256;
  const auto a = parse<DType>(a_type);
  const Layout d = Layout::row_major(bits_of(a) < 8 ? DType::f32 : a, n);
  const Problem problem{.m = any_m, .n = n, .k = k, .a = {.type = a}, .b = {.type = parse<DType>(b_type)}, .d = d};
  const Layout layout = best_layouts(open_device(device), problem, Weights::packed).b;
  return {{layout.row_stride, layout.column_stride}, layout.packing, storage_bytes(layout, k, n)};
}

void repack_array(nb::handle source, nb::handle destination) {
  const Array from = input_of("the source", source);
  const Array to = array_of("the destination", destination);
  check_same_device("the destination", to, "the source", from.device);
  const nb::gil_scoped_release released;
  repack(open_device(from.device), view_of("the source", from), view_of("the destination", to), from.stream);
}

void quantize_array(nb::handle x, nb::handle values, nb::handle scale, nb::handle zero_point, nb::handle group) {
  const Array from = input_of("x", x);
  const View to = view_of("the values", array_of("the values", values));
  const Group sizes = group_of("group", group);
  QuantizationOutputs outputs;
  const auto bind = [&](nb::handle array, std::optional<Table>& table, Memory& memory) {
    const View view = view_of("a table", array_of("a table", array));
    table = {view.rows, view.columns, view.layout, sizes[0], sizes[1]};
    memory = view.data;
  };
  bind(scale, outputs.tables.scale, outputs.scale);
  if (!zero_point.is_none()) bind(zero_point, outputs.tables.zero_point, outputs.zero_point);
  const nb::gil_scoped_release released;
  quantize(open_device(from.device), view_of("x", from), to, outputs, from.stream);
}

void define_arrays(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def(
          "__init__",
          [](Array* self, std::uintptr_t address, std::string_view type, Extents shape, std::optional<Extents> strides,
             int device, std::uintptr_t stream, nb::object owner) {
            Extents own = strides ? std::move(*strides) : contiguous_strides(shape);
            new (self) Array{.data = pointer_of(address),
                             .type = parse<DType>(type),
                             .shape = std::move(shape),
                             .strides = std::move(own),
                             .device = device,
                             .stream = pointer_of(stream),
                             .owner = std::move(owner)};
          },
          "address"_a, "type"_a, "shape"_a, "strides"_a.none(), "device"_a, "stream"_a = 0, "owner"_a = nb::none());
  module.def("from_capsule", [](std::string_view name, const nb::capsule& capsule, std::uintptr_t stream) {
    return array_of_capsule(name, capsule, pointer_of(stream));
  });
  module.def("reinterpret", [](std::string_view name, nb::handle data, std::string_view type, Extents shape,
                               Extents strides, std::uint64_t packing) {
    Array array =
        reinterpreted(name, array_of(name, data), parse<DType>(type), std::move(shape), std::move(strides), packing);
    array.owner = nb::borrow(data);
    return array;
  });
  module.def("result_shape", [](const Extents& a, const Extents& b) { return Shapes(a, b).shape_over(Over::out); });
}

void define_settings(nb::module_& module) {
  module.def("version", version);
  module.def("num_threads", num_threads);
  module.def("cache_dir", cache_dir);
  module.def("tuning_file", tuning_file);
  module.def("properties", [](std::string_view name) { return Device::open(name).properties(); }, ReleasesGil());
  module.def("set_num_threads", set_num_threads);
  module.def("share_openmp_threads", share_openmp_threads);
  module.def("look_for_nvrtc_in", [](const nb::bytes& folder) { detail::cuda::look_for_nvrtc_in(folder.c_str()); });
  module.def("set_isa", set_isa);
  module.def("set_verbose", set_verbose);
  module.def("set_online_tuning", set_online_tuning);
  module.def("set_cache_dir", set_cache_dir);
  module.def("set_tuning_file", set_tuning_file, ReleasesGil());
  module.def("set_record_file", set_record_file, ReleasesGil());
}

}  // namespace
}  // namespace gemmsmith::python

// NOLINTNEXTLINE(performance-unnecessary-value-param, readability-identifier-naming): nanobind's macro.
NB_MODULE(_gemmsmith, module) {
  using namespace gemmsmith::python;
  // PyTorch's dispatcher keeps functions until after the interpreter's end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  define_arrays(module);
  define_settings(module);
  module.def("multiply", multiply, "a"_a, "b"_a, "out"_a, "keywords"_a, "allocate"_a.none());
  module.def("multiply_matrices", multiply_matrices);
  module.def("explain", explain_product);
  module.def("tune_workload", tune_workload);
  module.def("best_layout", best_layout, ReleasesGil());
  module.def("repack", repack_array);
  module.def("quantize", quantize_array, "x"_a, "values"_a, "scale"_a, "zero_point"_a.none(), "group"_a);
  nb::class_<PlannedProduct>(module, "Plan")
      .def(nb::init<nb::handle, nb::handle, nb::handle, const nb::dict&, bool>())
      .def_prop_ro("kernel", [](const PlannedProduct& self) { return self.plan().kernel(); })
      .def_prop_ro("workspace_bytes", [](const PlannedProduct& self) { return self.plan().workspace_bytes(); })
      .def("run", &PlannedProduct::run, "a"_a, "b"_a, "out"_a, "keywords"_a, "allocate"_a.none());
}
