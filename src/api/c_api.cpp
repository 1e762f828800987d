// The C entry points. No exception passes this file.
#include <array>
#include <cstdio>
#include <new>
#include <string>

#include "api/c_structs.hpp"
#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/gemmsmith.hpp"
#include "support/fail.hpp"

struct gemmsmith_device {
  gemmsmith::Device device;
};

struct gemmsmith_plan {
  gemmsmith::Plan plan;
  std::string kernel = plan.kernel();
};

namespace {

using gemmsmith::Device;
using gemmsmith::detail::from_c;

/// Of fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 2048> last_error{};

gemmsmith_status report(gemmsmith_status status, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

template <class Call>
gemmsmith_status guarded(Call call) noexcept {
  try {
    call();
    return GEMMSMITH_SUCCESS;
  } catch (const gemmsmith::Error& error) {
    return report(static_cast<gemmsmith_status>(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return report(GEMMSMITH_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(GEMMSMITH_DEVICE_ERROR, error.what());
  }
}

template <class Pointee>
Pointee* required(const char* name, Pointee* pointer) {
  if (pointer == nullptr) gemmsmith::detail::refuse("the argument '", name, "' is a null pointer");
  return pointer;
}

const Device& device_or_cpu(const gemmsmith_device* device) {
  return device == nullptr ? Device::cpu() : device->device;
}

}  // namespace

const char* gemmsmith_last_error() { return last_error.data(); }
const char* gemmsmith_version() { return GEMMSMITH_VERSION; }

gemmsmith_status gemmsmith_device_open(const char* name, gemmsmith_device** device) {
  return guarded([&] {
    *required("device", device) = nullptr;
    *device = new gemmsmith_device{Device::open(required("name", name))};
  });
}

gemmsmith_status gemmsmith_device_from_cuda_context(void* context, gemmsmith_device** device) {
  return guarded([&] {
    *required("device", device) = nullptr;
    *device = new gemmsmith_device{Device::from_cuda_context(context)};
  });
}

gemmsmith_status gemmsmith_device_from_opencl_context(void* context, void* id, gemmsmith_device** device) {
  return guarded([&] {
    *required("device", device) = nullptr;
    *device = new gemmsmith_device{Device::from_opencl_context(context, id)};
  });
}

gemmsmith_status gemmsmith_device_synchronize(const gemmsmith_device* device, void* stream) {
  return guarded([&] { device_or_cpu(device).synchronize(stream); });
}

void gemmsmith_device_close(gemmsmith_device* device) { delete device; }

gemmsmith_status gemmsmith_plan_create(const gemmsmith_device* device, const gemmsmith_problem* problem,
                                       const gemmsmith_options* options, gemmsmith_plan** plan) {
  return guarded([&] {
    *required("plan", plan) = nullptr;
    *plan = new gemmsmith_plan{{device_or_cpu(device), from_c(problem), from_c(options).plan}};
  });
}

size_t gemmsmith_plan_workspace_bytes(const gemmsmith_plan* plan) {
  return plan == nullptr ? 0 : plan->plan.workspace_bytes();
}

const char* gemmsmith_plan_kernel(const gemmsmith_plan* plan) { return plan == nullptr ? "" : plan->kernel.c_str(); }

gemmsmith_status gemmsmith_plan_run(const gemmsmith_plan* plan, const gemmsmith_operands* operands) {
  return guarded([&] {
    const gemmsmith::detail::RunInput run(operands);
    required("plan", plan)->plan.run(run.operands, run.stream);
  });
}

void gemmsmith_plan_destroy(gemmsmith_plan* plan) { delete plan; }

gemmsmith_status gemmsmith_matmul(const gemmsmith_device* device, const gemmsmith_problem* problem,
                                  const gemmsmith_operands* operands, const gemmsmith_options* options) {
  return guarded([&] {
    const gemmsmith::detail::RunInput run(operands);
    const auto settings = from_c(options);
    gemmsmith::matmul(device_or_cpu(device), from_c(problem), run.operands, run.stream, settings.plan,
                      settings.allocator);
  });
}

gemmsmith_status gemmsmith_best_layouts(const gemmsmith_device* device, const gemmsmith_problem* problem, int may_pack,
                                        gemmsmith_layout* a, gemmsmith_layout* b) {
  using gemmsmith::Weights;
  return guarded([&] {
    const auto layouts =
        best_layouts(device_or_cpu(device), from_c(problem), may_pack != 0 ? Weights::packed : Weights::strided);
    *required("a", a) = gemmsmith::detail::to_c(layouts.a);
    *required("b", b) = gemmsmith::detail::to_c(layouts.b);
  });
}

gemmsmith_status gemmsmith_storage_bytes(const gemmsmith_view* view, size_t* bytes) {
  return guarded([&] {
    const gemmsmith::View given = from_c(view);
    *required("bytes", bytes) = storage_bytes(given.layout, given.rows, given.columns, given.batch);
  });
}

gemmsmith_status gemmsmith_repack(const gemmsmith_device* device, const gemmsmith_view* from, const gemmsmith_view* to,
                                  void* stream) {
  return guarded([&] { repack(device_or_cpu(device), from_c(from), from_c(to), stream); });
}

gemmsmith_status gemmsmith_quantize(const gemmsmith_device* device, const gemmsmith_view* from,
                                    const gemmsmith_view* to, gemmsmith_quantization tables, gemmsmith_memory scale,
                                    gemmsmith_memory zero_point, void* stream) {
  const gemmsmith_quantized_copy copy{sizeof copy, to, tables, scale, zero_point, 0};
  return gemmsmith_quantize_copies(device, from, &copy, nullptr, stream);
}

gemmsmith_status gemmsmith_quantize_copies(const gemmsmith_device* device, const gemmsmith_view* from,
                                           const gemmsmith_quantized_copy* first,
                                           const gemmsmith_quantized_copy* second, void* stream) {
  return guarded([&] {
    const auto [to, outputs] = from_c(first);
    if (second == nullptr) {
      quantize(device_or_cpu(device), from_c(from), to, outputs, stream);
    } else {
      const auto [second_to, second_outputs] = from_c(second);
      quantize(device_or_cpu(device), from_c(from), to, outputs, second_to, second_outputs, stream);
    }
  });
}

gemmsmith_status gemmsmith_transpose_layout(gemmsmith_layout* layout) {
  return guarded([&] { *layout = gemmsmith::detail::to_c(from_c(*required("layout", layout)).transposed()); });
}

gemmsmith_status gemmsmith_route(const gemmsmith_device* device, const gemmsmith_view* choices, int64_t experts,
                                 const gemmsmith_routes* routes, void* stream) {
  return guarded([&] { route(device_or_cpu(device), from_c(choices), experts, from_c(routes), stream); });
}

gemmsmith_status gemmsmith_combine(const gemmsmith_device* device, const gemmsmith_view* from,
                                   const gemmsmith_view* indices, const gemmsmith_view* weights,
                                   const gemmsmith_view* to, void* stream) {
  return guarded([&] {
    const auto given = weights == nullptr ? std::nullopt : std::optional<gemmsmith::ConstView>(from_c(weights));
    combine(device_or_cpu(device), from_c(from), from_c(indices), given, from_c(to), stream);
  });
}

gemmsmith_status gemmsmith_set_num_threads(int count) {
  return guarded([&] { gemmsmith::set_num_threads(count); });
}

gemmsmith_status gemmsmith_get_num_threads(int* count) {
  return guarded([&] { *required("count", count) = gemmsmith::num_threads(); });
}

gemmsmith_status gemmsmith_set_isa(const char* name) {
  return guarded([&] { gemmsmith::set_isa(required("name", name)); });
}

gemmsmith_status gemmsmith_set_cache_dir(const char* path) {
  return guarded([&] { gemmsmith::set_cache_dir(required("path", path)); });
}

gemmsmith_status gemmsmith_set_online_tuning(int is_on) {
  return guarded([&] { gemmsmith::set_online_tuning(is_on != 0); });
}

gemmsmith_status gemmsmith_set_tuning_file(const char* path) {
  return guarded([&] { gemmsmith::set_tuning_file(required("path", path)); });
}

gemmsmith_status gemmsmith_set_record_file(const char* path) {
  return guarded([&] { gemmsmith::set_record_file(required("path", path)); });
}

gemmsmith_status gemmsmith_set_verbose(int level) {
  return guarded([&] { gemmsmith::set_verbose(level); });
}

gemmsmith_status gemmsmith_set_log_sink(void (*sink)(void* context, int level, const char* line), void* context) {
  return guarded([&] {
    if (sink == nullptr) {
      gemmsmith::set_log_sink({});
    } else {
      gemmsmith::set_log_sink(
          [=](int level, std::string_view line) { sink(context, level, std::string(line).c_str()); });
    }
  });
}
