#include "opencl/opencl_backend.hpp"

#include <algorithm>

#include "backend/inspection.hpp"
#include "jit/embedded_files.hpp"
#include "opencl/catalog.hpp"
#include "opencl/convert/converter.hpp"
#include "opencl/routing/routing.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::opencl {
namespace {

/// The driver's functions take every buffer as writable.
Handle buffer_of(ConstMemory memory) {
  return const_cast<void*>(memory.base);  // NOLINT(cppcoreguidelines-pro-type-const-cast)
}

Owned own_context(Handle context, Handle device) {
  if (context == nullptr) return runtime().context(nullptr, 1, &device, nullptr, nullptr);
  runtime().retain_context(context);
  return runtime().context.own(context);
}

void write_through(Handle queue, Memory destination, std::span<const std::byte> source) {
  runtime().write(queue, destination.base, CL_BLOCKING, destination.offset, source.size(), source.data(), 0, nullptr,
                  nullptr);
  runtime().finish(queue);  // A blocking write returns once it is staged.
}

void read_through(Handle queue, std::span<std::byte> destination, ConstMemory source) {
  runtime().read(queue, buffer_of(source), CL_BLOCKING, source.offset, destination.size(), destination.data(), 0,
                 nullptr, nullptr);
}

/// Timed by the host's clock, over enough launches to hide the wait at the end.
class OwnQueue final : public TrialQueue {
 public:
  OwnQueue(const Backend& backend, const Context& context)
      : TrialQueue(backend),
        hardware_(context.hardware()),
        queue_(runtime().queue(context.handle(), context.device(), 0)) {}

  [[nodiscard]] void* stream() const override { return queue_.get(); }
  void write(Memory destination, std::span<const std::byte> source) override {
    write_through(stream(), destination, source);
  }
  void read(std::span<std::byte> destination, ConstMemory source) override {
    read_through(stream(), destination, source);
  }

  [[nodiscard]] double usual_seconds() const override { return 1.2; }
  [[nodiscard]] std::size_t max_bytes() const override { return static_cast<std::size_t>(hardware_.memory_bytes / 2); }
  [[nodiscard]] std::size_t cold_sets(const Geometry& geometry, std::size_t set_bytes) const override {
    if (hardware_.is_cpu) return TrialQueue::cold_sets(geometry, set_bytes);
    // Drivers report the caches of the cores, if any, and not the last one.
    const std::size_t bytes = std::min(std::size_t{hardware_.is_integrated ? 32U : 160U} << 20U, max_bytes() / 2);
    return std::min<std::size_t>(bytes / set_bytes + 1, 128);
  }

 private:
  const Hardware& hardware_;
  Owned queue_;
};

class OpenclBackend final : public Backend {
 public:
  OpenclBackend(Handle context, Handle device, const Hardware& hardware)
      : Backend(Addressing::buffers),
        context_(own_context(context, device), device, hardware),
        queue_(runtime().queue(context_.handle(), device, 0)),
        families_(make_catalog(context_)) {
    const std::vector<Handle> devices = list_devices();
    const auto found = std::ranges::find(devices, device);  // A sub-device is not among them.
    name_ = found == devices.end() ? "opencl" : concat("opencl:", static_cast<int>(found - devices.begin()));
  }

  [[nodiscard]] Device::Kind kind() const override { return Device::Kind::opencl; }
  [[nodiscard]] std::string name() const override { return name_; }

  [[nodiscard]] Properties properties() const override {
    const Hardware& hardware = context_.hardware();
    return {{"model", hardware.name},
            {"kind", hardware.is_cpu          ? "CPU"
                     : hardware.is_integrated ? "integrated GPU"
                                              : "discrete GPU"},
            {"compute units", concat(hardware.compute_units)},
            {"memory", concat(hardware.memory_bytes / (1 << 20), " MiB")},
            {"work-groups", concat(hardware.max_items, " items, ", hardware.local_bytes, " bytes of local memory")},
            {"f64", hardware.has_f64 ? "yes" : "no"},
            {"Xe matrix units", hardware.matrix_lanes == 0 ? "no" : concat("sub-groups of ", hardware.matrix_lanes)},
            {"driver", hardware.driver}};
  }
  [[nodiscard]] std::uint64_t kernel_identity() const override {
    return mix(embedded_files_hash("opencl/"), hash_bytes(context_.hardware().driver));
  }

  [[nodiscard]] Families families() const override { return families_; }
  /// Kernels look at the addresses themselves.
  [[nodiscard]] int default_alignment() const override { return 1; }
  [[nodiscard]] int processors(int limit) const override {
    const int all = context_.hardware().compute_units;
    return limit == 0 ? all : std::min(limit, all);
  }

  [[nodiscard]] void* allocate(std::size_t bytes) const override {
    // Half a byte is written through the word that holds it.
    const std::size_t whole_words = std::max(bytes, (bytes + 3) / 4 * 4);
    try {
      return runtime().buffer.create(context_.handle(), CL_MEM_READ_WRITE, whole_words, nullptr);
    } catch (const Error& error) {
      fail(error.status(), name_, " has no buffer of ", bytes, " bytes to give: ", error.what());
    }
  }
  /// The driver keeps a buffer until the work queued on it is done.
  // NOLINTNEXTLINE(bugprone-exception-escape): only loading the driver throws, and it gave this memory.
  void release(void* memory) const noexcept override { runtime().buffer.release(memory); }

  void write(Memory destination, std::span<const std::byte> source) const override {
    write_through(queue_.get(), destination, source);
  }
  void read(std::span<std::byte> destination, ConstMemory source) const override {
    read_through(queue_.get(), destination, source);
  }

  [[nodiscard]] std::unique_ptr<Kernel> converter(const Conversion& conversion) const override {
    return make_converter(context_, conversion);
  }

  [[nodiscard]] std::unique_ptr<Kernel> router(const Routing& routing) const override {
    return make_router(context_, routing);
  }
  [[nodiscard]] std::unique_ptr<Kernel> combiner(const Combination& combination) const override {
    return make_combiner(context_, combination);
  }

  void launch(const Kernel* kernel, const Geometry& geometry, const Arguments& arguments,
              const Stream& stream) const override {
    Arguments queued = arguments;
    queued.stream = queue_of(stream.handle);
    if (!stream.wait_for.empty()) {
      runtime().barrier(queued.stream, static_cast<unsigned>(stream.wait_for.size()), stream.wait_for.data(), nullptr);
    }
    if (kernel != nullptr) kernel->run(geometry, queued);
    if (stream.completion == nullptr) return;
    runtime().marker(queued.stream, 0, nullptr, stream.completion);
    runtime().flush(queued.stream);  // Another queue that waits for the event would otherwise wait for good.
  }
  void synchronize(void* stream) const override { runtime().finish(queue_of(stream)); }

  [[nodiscard]] std::vector<KernelResources> resources(const Kernel& kernel, const Geometry& geometry,
                                                       const Arguments& arguments) const override {
    return inspect([&] { kernel.run(geometry, arguments); });
  }
  [[nodiscard]] std::unique_ptr<TrialQueue> make_trial_queue() const override {
    return std::make_unique<OwnQueue>(*this, context_);
  }

 protected:
  [[nodiscard]] Place locate(const char* name, ConstMemory memory, const Bounds& bounds) const override {
    const auto& info = runtime().buffer_info;
    Handle buffer = buffer_of(memory);
    if (ask<Handle>(info, buffer, CL_MEM_CONTEXT) != context_.handle()) {
      refuse("the buffer of ", name,
             " belongs to another OpenCL context than the device's; see Device::from_opencl_context()");
    }
    auto* const parent = ask<Handle>(info, buffer, CL_MEM_ASSOCIATED_MEMOBJECT);
    const std::size_t origin = parent == nullptr ? 0 : ask<std::size_t>(info, buffer, CL_MEM_OFFSET);
    const auto bytes = ask<std::size_t>(info, buffer, CL_MEM_SIZE);
    const auto offset = static_cast<std::int64_t>(std::min(memory.offset, bytes + 1));
    if (offset + bounds.begin < 0 || offset + bounds.end > static_cast<std::int64_t>(bytes)) {
      refuse(name, " reaches from ", bounds.begin, " to ", bounds.end, " bytes past its offset of ", memory.offset,
             ", but its buffer has ", bytes, " bytes");
    }
    return {parent == nullptr ? buffer : parent, origin + memory.offset};
  }

 private:
  [[nodiscard]] Handle queue_of(void* stream) const { return stream == nullptr ? queue_.get() : stream; }

  mutable Context context_;
  Owned queue_;
  std::vector<std::unique_ptr<Family>> families_;
  std::string name_;
};

}  // namespace

Handle device_at(int index) {
  const std::vector<Handle> devices = list_devices();
  if (index < 0 || index >= std::ssize(devices)) {
    fail(Status::unavailable, "there is no opencl:", index, "; the loader finds ", devices.size(), " OpenCL devices");
  }
  return devices[static_cast<std::size_t>(index)];
}

std::unique_ptr<Backend> make_backend(Handle context, Handle device, const Hardware& hardware) {
  return std::make_unique<OpenclBackend>(context, device, hardware);
}

}  // namespace gemmsmith::detail::opencl
