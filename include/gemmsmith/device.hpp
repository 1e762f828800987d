// Devices, their memory and their streams.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "gemmsmith/export.h"

namespace gemmsmith {

namespace detail {
struct DeviceState;
struct Access;
}  // namespace detail

/// A place in a device's memory: a pointer, or in OpenCL a cl_mem, and a byte offset from it.
template <class Void>
struct BasicMemory {
  Void* base = nullptr;
  std::size_t offset = 0;

  constexpr BasicMemory() = default;
  constexpr BasicMemory(Void* start, std::size_t byte_offset = 0) : base(start), offset(byte_offset) {}
  template <class Other>
    requires std::is_convertible_v<Other*, Void*>
  constexpr BasicMemory(const BasicMemory<Other>& other) : base(other.base), offset(other.offset) {}
};
using Memory = BasicMemory<void>;
using ConstMemory = BasicMemory<const void>;

/// Scratch memory on the device, aligned to 16 bytes. Runs that may overlap in time need one each.
struct Workspace {
  Memory memory{};
  std::size_t bytes = 0;
};

/// Where a run is queued. The CPU ignores it and returns when D is complete.
struct Stream {
  void* handle = nullptr;             ///< A CUstream, cudaStream_t or cl_command_queue. Null is the default one.
  std::span<void* const> wait_for{};  ///< Events that must complete before the run starts.
  /// If set, it points to the caller's CUevent, which is recorded after the run. In OpenCL it receives a new cl_event,
  /// which the caller releases.
  void** completion = nullptr;

  constexpr Stream(void* native = nullptr) : handle(native) {}
};

/// A handle to a CPU or a GPU context. Cheap to copy, and safe to share between threads.
class GEMMSMITH_API Device {
 public:
  enum class Kind { cpu, cuda, opencl };

  static const Device& cpu();
  /// The primary context of a GPU, which is the one that the CUDA runtime and PyTorch use.
  static Device cuda(int index = 0);
  /// A CUcontext of the caller's. It must outlive every run on this device.
  static Device from_cuda_context(void* context);
  /// An OpenCL device in a context of the library's own. GPUs are numbered before CPUs.
  static Device opencl(int index = 0);
  /// A cl_device_id in a cl_context of the caller's, which is retained. Each call starts with no plans, so keep the
  /// result.
  static Device from_opencl_context(void* context, void* device);
  /// Opens "cpu", "cuda", "cuda:N", "opencl" or "opencl:N".
  static Device open(std::string_view name);

  [[nodiscard]] Kind kind() const;
  /// The name that open() takes.
  [[nodiscard]] std::string name() const;
  /// Facts for people to read, as labels and values. Their wording may change.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> properties() const;
  /// Waits for the work queued on a stream.
  void synchronize(const Stream& stream = {}) const;

 private:
  friend struct detail::Access;
  explicit Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}
  std::shared_ptr<detail::DeviceState> state_;
};

/// Owns memory on a device, for programs that have no allocator of their own. Aligned to 256 bytes.
class GEMMSMITH_API Buffer {
 public:
  Buffer(const Device& device, std::size_t bytes);

  [[nodiscard]] Memory memory(std::size_t offset = 0) const { return {base_.get(), offset}; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  operator Workspace() const { return {memory(), bytes_}; }

  /// Copies follow the work on the default stream, and are complete on return.
  void write(std::span<const std::byte> source, std::size_t offset = 0);
  void read(std::span<std::byte> destination, std::size_t offset = 0) const;

 private:
  struct GEMMSMITH_API Release {
    Device device;
    void operator()(void* base) const noexcept;
  };
  std::unique_ptr<void, Release> base_;
  std::size_t bytes_;
};

}  // namespace gemmsmith
