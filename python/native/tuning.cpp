// Explanations, and the tuning of a workload file.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "gemmsmith/weights.hpp"
#include "python/native/bindings.hpp"
#include "python/native/product.hpp"
#include "python/native/replay.hpp"
#include "workload/refuse.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::python {
namespace {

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
    forget_recordings();
    explanations.append(explanation_of(device, entry.problem, entry.limits));
  }
  return explanations;
}

}  // namespace

void define_tuning(nb::module_& module) {
  module.def("explain", explain_product);
  module.def("tune_workload", tune_workload);
}

}  // namespace gemmsmith::python
