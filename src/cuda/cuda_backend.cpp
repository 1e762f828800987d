#include "cuda/cuda_backend.hpp"

#include <algorithm>
#include <array>

#include "backend/inspection.hpp"
#include "cuda/catalog.hpp"
#include "cuda/convert/converter.hpp"
#include "cuda/routing/routing.hpp"
#include "cuda/runtime/graph_queue.hpp"
#include "cuda/runtime/graph_timer.hpp"
#include "gemmsmith/settings.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

int device_of(Handle context) {
  const CurrentContext current(context);
  int device = 0;
  driver().context_device(&device);
  return device;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Handle context)
      : device_(device_of(context)), gpu_(context, query_hardware(device_)), families_(make_catalog(gpu_)) {
    check_target(
        gpu_.hardware().capability);  // Without a compiler the device is of no use, and this is the time to say so.
  }

  [[nodiscard]] Device::Kind kind() const override { return Device::Kind::cuda; }
  [[nodiscard]] std::string name() const override { return concat("cuda:", device_); }

  [[nodiscard]] Properties properties() const override {
    std::array<char, 256> model{};
    driver().device_name(model.data(), static_cast<int>(model.size()), device_);
    std::size_t memory = 0;
    driver().device_memory(&memory, device_);
    int version = 0;
    driver().version(&version);
    const Hardware& hardware = gpu_.hardware();
    return {{"model", model.data()},
            {"architecture", concat("sm_", hardware.capability)},
            {"multiprocessors", concat(hardware.multiprocessors)},
            {"memory", concat(memory >> 20U, " MiB at ", static_cast<int>(hardware.bytes_per_second / 1e9), " GB/s")},
            {"L2 cache", concat(hardware.l2_bytes / (1U << 20U), " MiB")},
            {"shared memory", concat(hardware.shared_bytes, " bytes a block")},
            {"driver", concat("CUDA ", version / 1000, ".", version % 1000 / 10)},
            {"compiler", compiler_name()}};
  }

  [[nodiscard]] std::uint64_t kernel_identity() const override {
    static const std::uint64_t identity = mix(source_identity(), hash_bytes(compiler_name()));
    return identity;
  }

  [[nodiscard]] Families families() const override { return families_; }
  [[nodiscard]] int default_alignment() const override { return max_alignment; }
  [[nodiscard]] int processors(int limit) const override {
    const int all = gpu_.hardware().multiprocessors;
    return limit == 0 ? all : std::min(limit, all);
  }

  [[nodiscard]] void* allocate(std::size_t bytes) const override {
    const CurrentContext current(gpu_.context());
    void* memory = nullptr;
    driver().allocate(&memory, bytes);
    return memory;
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): only loading the driver throws, and it gave this memory.
  void release(void* memory) const noexcept override { driver().release.attempt(memory); }

  [[nodiscard]] void* allocate_on(void* stream, std::size_t bytes) const override {
    const CurrentContext current(context_of(stream));
    std::call_once(pool_is_made_, [&] { make_pool(); });
    void* memory = nullptr;
    driver().allocate_from_pool(&memory, bytes, pool_, stream);
    return memory;
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): likewise.
  void release_on(void* stream, void* memory) const noexcept override {
    Handle popped = nullptr;
    if (!driver().push_context.attempt(context_of(stream))) return;
    driver().release_on_stream.attempt(memory, stream);
    driver().pop_context.attempt(&popped);
  }

  void write(Memory destination, std::span<const std::byte> source) const override {
    const CurrentContext current(gpu_.context());
    driver().copy(address(destination), source.data(), source.size());
    driver().synchronize_stream(nullptr);  // A copy from pageable memory returns once it is staged.
  }
  void read(std::span<std::byte> destination, ConstMemory source) const override {
    const CurrentContext current(gpu_.context());
    driver().copy(destination.data(), address(source), destination.size());
  }

  [[nodiscard]] std::unique_ptr<Kernel> converter(const Conversion& conversion) const override {
    return make_converter(gpu_, conversion);
  }
  [[nodiscard]] std::unique_ptr<Kernel> double_converter(const Conversion& first,
                                                         const Conversion& second) const override {
    return make_double_converter(gpu_, first, second);
  }
  [[nodiscard]] std::unique_ptr<Kernel> router(const Routing& routing) const override {
    return make_router(gpu_, routing);
  }
  [[nodiscard]] std::unique_ptr<Kernel> combiner(const Combination& combination) const override {
    return make_combiner(gpu_, combination);
  }

  void launch(const Kernel* kernel, const Geometry& geometry, const Arguments& arguments,
              const Stream& stream) const override {
    const CurrentContext current(context_of(stream.handle));
    for (Handle event : stream.wait_for) driver().wait_for_event(stream.handle, event, 0);
    if (kernel != nullptr) kernel->run(geometry, arguments);
    if (stream.completion != nullptr) driver().record_event(*stream.completion, stream.handle);
  }
  void synchronize(void* stream) const override {
    const CurrentContext current(context_of(stream));
    driver().synchronize_stream(stream);
  }

  [[nodiscard]] std::vector<KernelResources> resources(const Kernel& kernel, const Geometry& geometry,
                                                       const Arguments& arguments) const override {
    const CurrentContext current(gpu_.context());
    Arguments captured = arguments;
    driver().create_stream(&captured.stream, non_blocking_stream);
    const std::shared_ptr<void> stream(captured.stream, [](Handle handle) { driver().destroy_stream.attempt(handle); });
    // Whatever else the kernel queues, such as clearing memory, goes into a graph that is never run.
    return inspect([&] { capture(captured.stream, [&] { kernel.run(geometry, captured); }); });
  }

  [[nodiscard]] bool forbids_trials(void* stream) const override {
    const CurrentContext current(gpu_.context());
    int state = 0;
    // Asking about the default stream fails while a stream that synchronises with it is being captured.
    return !driver().stream_is_capturing.attempt(stream, &state) || state != 0;
  }
  [[nodiscard]] std::unique_ptr<TrialQueue> make_trial_queue() const override {
    if (trial_stream_ == nullptr) {
      // This must end before the queue is made, or the queue would rely on a context that is about to be popped.
      const CurrentContext current(gpu_.context());
      driver().create_stream(&trial_stream_, non_blocking_stream);
    }
    return make_graph_queue(*this, gpu_, trial_stream_);
  }

 private:
  /// A default stream belongs to whichever context is current. If that is a green context, which shares the primary
  /// one's memory and kernels but not its streams, work must be queued there to keep its order.
  [[nodiscard]] Handle context_of(Handle stream) const noexcept {
    constexpr std::uintptr_t last_default_stream = 2;  // Null, the legacy one, and the thread's own.
    Handle current = nullptr;
    if (reinterpret_cast<std::uintptr_t>(stream) > last_default_stream || !driver_.current_context.attempt(&current) ||
        current == gpu_.context() || current == nullptr || driver_.green_context_of_stream == nullptr)
      return gpu_.context();
    Handle green = nullptr;
    int device = -1;
    if (driver_.green_context_of_stream(stream, &green) != 0 || green == nullptr ||
        !driver_.context_device.attempt(&device) || device != device_)
      return gpu_.context();
    std::call_once(primary_is_known_, [&] { driver_.retain_primary_context.attempt(&primary_, device_); });
    return primary_ == gpu_.context() ? current : gpu_.context();
  }

  /// The default pool returns its memory at every synchronisation, and its settings are the host program's.
  void make_pool() const {
    const BesideCapture beside_capture;
    const PoolProperties properties{.device = device_};
    driver().create_pool(&pool_, &properties);
    std::uint64_t kept_bytes = std::uint64_t{128} << 20U;
    driver().set_pool_attribute(pool_, pool_release_threshold, &kept_bytes);
  }

  const Driver& driver_ = driver();
  int device_;
  mutable Gpu gpu_;
  std::vector<std::unique_ptr<Family>> families_;
  mutable std::once_flag primary_is_known_;
  mutable Handle primary_ = nullptr;
  mutable std::once_flag pool_is_made_;
  mutable Handle pool_ = nullptr;
  mutable Handle trial_stream_ = nullptr;  ///< Kept, because each stream holds counters for good.
};

}  // namespace

std::uint64_t context_identity(Handle context) {
  if (context == nullptr) refuse("Device::from_cuda_context: the context is a null pointer");
  unsigned long long identity = 0;
  driver().context_id(context, &identity);
  return identity;
}

std::unique_ptr<Backend> make_backend(Handle context) { return std::make_unique<CudaBackend>(context); }

}  // namespace gemmsmith::detail::cuda
