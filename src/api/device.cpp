#include "gemmsmith/device.hpp"

#include <charconv>

#include "api/device_state.hpp"
#include "cpu/cpu_backend.hpp"
#include "cuda/cuda_backend.hpp"
#include "opencl/opencl_backend.hpp"
#include "support/fail.hpp"
#include "support/once_map.hpp"

namespace gemmsmith {

using detail::Access;

namespace {

struct CpuDevice {
  Device device = Access::make_device(detail::cpu::make_backend());
};

struct OpenclDevices : detail::OnceMap<int, Device> {};

void check_range(const char* operation, std::size_t offset, std::size_t length, std::size_t bytes) {
  if (offset > bytes || length > bytes - offset) {
    detail::refuse("Buffer::", operation, ": ", length, " bytes at offset ", offset, " exceed a buffer of ", bytes);
  }
}

}  // namespace

const Device& Device::cpu() { return detail::immortal<CpuDevice>().device; }

Device Device::cuda(int index) {
  return detail::immortal<detail::OnceMap<int, Device>>().get(
      index, [&] { return from_cuda_context(detail::cuda::primary_context(index)); });
}

Device Device::from_cuda_context(void* context) {
  // Keyed by identity, not address: a context made later may reuse the address of one that was destroyed.
  return detail::immortal<detail::OnceMap<std::uint64_t, Device>>().get(detail::cuda::context_identity(context), [&] {
    return Access::make_device(detail::cuda::make_backend(context));
  });
}

Device Device::opencl(int index) {
  return detail::immortal<OpenclDevices>().get(index, [&] {
    void* const device = detail::opencl::device_at(index);
    return Access::make_device(detail::opencl::make_backend(nullptr, device, detail::opencl::query_hardware(device)));
  });
}

Device Device::from_opencl_context(void* context, void* device) {
  if (context == nullptr || device == nullptr)
    detail::refuse("Device::from_opencl_context: a handle is a null pointer");
  return Access::make_device(detail::opencl::make_backend(context, device, detail::opencl::query_hardware(device)));
}

Device Device::open(std::string_view name) {
  if (name == "cpu") return cpu();
  const std::string_view kind = name.substr(0, name.find(':'));
  const std::string_view number = kind == name ? "0" : name.substr(kind.size() + 1);
  int index = 0;
  const auto [stop, error] = std::from_chars(number.begin(), number.end(), index);
  if (error == std::errc{} && stop == number.end() && index >= 0) {
    if (kind == "cuda") return cuda(index);
    if (kind == "opencl") return opencl(index);
  }
  detail::refuse("'", name, "' names no device; use cpu, cuda, cuda:N, opencl or opencl:N");
}

Device::Kind Device::kind() const { return Access::backend(*this).kind(); }
std::string Device::name() const { return Access::backend(*this).name(); }
detail::Properties Device::properties() const { return Access::backend(*this).properties(); }
void Device::synchronize(const Stream& stream) const { Access::backend(*this).synchronize(stream.handle); }

Buffer::Buffer(const Device& device, std::size_t bytes)
    : base_(bytes == 0 ? nullptr : Access::backend(device).allocate(bytes), Release{device}), bytes_(bytes) {}

void Buffer::Release::operator()(void* base) const noexcept { Access::backend(device).release(base); }

void Buffer::write(std::span<const std::byte> source, std::size_t offset) {
  check_range("write", offset, source.size(), bytes_);
  if (!source.empty()) Access::backend(base_.get_deleter().device).write(memory(offset), source);
}

void Buffer::read(std::span<std::byte> destination, std::size_t offset) const {
  check_range("read", offset, destination.size(), bytes_);
  if (!destination.empty()) Access::backend(base_.get_deleter().device).read(destination, memory(offset));
}

}  // namespace gemmsmith
