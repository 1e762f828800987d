#include "cuda/runtime/gpu.hpp"

#include "backend/compile_gate.hpp"
#include "backend/inspection.hpp"
#include "jit/disk_cache.hpp"
#include "support/log.hpp"
#include "support/stopwatch.hpp"

namespace gemmsmith::detail::cuda {

Hardware query_hardware(int device) {
  const auto query = [&](Attribute attribute) { return device_attribute(device, attribute); };
  const double transfers_per_second = 2e3 * query(Attribute::memory_clock_kilohertz);
  return {.capability = 10 * query(Attribute::major_version) + query(Attribute::minor_version),
          .multiprocessors = query(Attribute::multiprocessors),
          .shared_bytes = query(Attribute::shared_bytes_per_block),
          .l2_bytes = static_cast<double>(query(Attribute::l2_bytes)),
          .bytes_per_second = transfers_per_second * query(Attribute::memory_bus_bits) / 8};
}

KernelResources Function::resources(const LaunchShape& shape) const {
  int registers = 0;
  int static_bytes = 0;
  int resident_blocks = 0;
  int device = 0;
  driver().function_attribute(&registers, FunctionAttribute::registers, handle_);
  driver().function_attribute(&static_bytes, FunctionAttribute::static_shared_bytes, handle_);
  driver().occupancy(&resident_blocks, handle_, shape.threads, static_cast<std::size_t>(shape.shared_bytes));
  driver().context_device(&device);
  const double room = device_attribute(device, Attribute::threads_per_multiprocessor);
  return {std::string(name_), shape.blocks,
          shape.threads,      static_bytes + shape.shared_bytes,
          registers,          resident_blocks * shape.threads / room};
}

void Function::launch(const LaunchShape& shape, const void* parameters, Handle stream) const {
  if (caught_launches != nullptr) [[unlikely]] {
    caught_launches->push_back(resources(shape));
    return;
  }
  const std::array attributes{
      LaunchAttribute{LaunchAttribute::programmatic_serialization, {1}},
      LaunchAttribute{LaunchAttribute::cluster_dimensions, {static_cast<unsigned>(shape.cluster), 1, 1}}};
  const unsigned with_pdl = shape.cluster > 1 ? 2 : 1;
  const LaunchConfiguration configuration{.grid = {static_cast<unsigned>(shape.blocks), 1, 1},
                                          .block = {static_cast<unsigned>(shape.threads), 1, 1},
                                          .shared_bytes = static_cast<unsigned>(shape.shared_bytes),
                                          .stream = stream,
                                          .attributes = attributes.data(),
                                          .attribute_count = uses_pdl_ ? with_pdl : 0};
  driver().launch(&configuration, handle_, &parameters, nullptr);
}

Function Gpu::load(const KernelSource& source) {
  if (const Function* loaded = functions_.find(source)) return *loaded;
  if (!load_binary(cache_key(source, hardware_.capability))) CompileGate::pass(source.label());
  return functions_.get(source, [&] { return load_new(source); });
}

Function Gpu::load_new(const KernelSource& source) const {
  const Stopwatch watch;
  const CurrentContext current(context_);
  const BesideCapture beside_capture;
  const std::string key = cache_key(source, hardware_.capability);
  Handle module = nullptr;
  const std::optional<std::string> cached = load_binary(key);
  const bool is_cached = cached && driver().load_module.attempt(&module, cached->data());
  if (!is_cached) {
    const std::string binary = compile(source, hardware_.capability).binary;
    driver().load_module(&module, binary.data());
    store_binary(key, binary);
  }
  Handle function = nullptr;
  driver().module_function(&function, module, std::string(source.name).c_str());
  int static_bytes = 0;
  driver().function_attribute(&static_bytes, FunctionAttribute::static_shared_bytes, function);
  driver().set_function_attribute(function, FunctionAttribute::max_dynamic_shared_bytes,
                                  hardware_.shared_bytes - static_bytes);
  log(Level::plans, is_cached ? "loaded from the disk cache in " : "compiled in ", 1e3 * watch.seconds(),
      " ms: ", source.label());
  return {source.name, function, hardware_.features.has_pdl};
}

CounterPool& Gpu::counters() {
  const CurrentContext current(context_);
  counters_.prepare();
  return counters_;
}

}  // namespace gemmsmith::detail::cuda
