// Settings of the whole process, and facts about it.
#include "gemmsmith/settings.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "gemmsmith/tuning.hpp"
#include "python/native/bindings.hpp"
#include "python/native/openmp.hpp"
#include "python/native/replay.hpp"
#include "src/cuda/runtime/nvrtc_search.hpp"

namespace gemmsmith::python {
namespace {

/// A setting applies to plans made after it, so the recorded ones must go.
template <class Value>
auto replanning(void (*set)(Value)) {
  return [set](Value value) {
    {
      const nb::gil_scoped_release released;
      set(value);
    }
    forget_recordings();
  };
}

}  // namespace

void define_settings(nb::module_& module) {
  module.def("version", version);
  module.def("num_threads", num_threads);
  module.def("cache_dir", cache_dir);
  module.def("tuning_file", tuning_file);
  module.def(
      "properties", [](std::string_view name) { return Device::open(name).properties(); },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("share_openmp_threads", share_openmp_threads);
  module.def("look_for_nvrtc_in", [](const nb::bytes& folder) { detail::cuda::look_for_nvrtc_in(folder.c_str()); });
  module.def("set_verbose", set_verbose);
  module.def("set_cache_dir", set_cache_dir);
  module.def("set_num_threads", replanning(set_num_threads));
  module.def("set_isa", replanning(set_isa));
  module.def("set_online_tuning", replanning(set_online_tuning));
  module.def("set_tuning_file", replanning(set_tuning_file));
  module.def("set_record_file", replanning(set_record_file));
}

}  // namespace gemmsmith::python
