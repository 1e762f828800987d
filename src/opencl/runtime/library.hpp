// The part of OpenCL 1.2 that is used here, declared by hand so that building needs no headers and running no library
// until a device is opened. tests/opencl/abi_test.cpp compares it with CL/cl.h wherever that is installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/shared_library.hpp"

namespace gemmsmith::detail::opencl {

/// Platforms, devices, contexts, queues, buffers, programs, kernels and events are all opaque pointers.
using Handle = void*;
using Owned = std::shared_ptr<void>;

/// What the clGet*Info functions are asked for.
enum class Query : unsigned {
  platform_version = 0x0901,
  device_type = 0x1000,
  device_vendor = 0x1001,
  compute_units = 0x1002,
  max_group_size = 0x1004,
  float_vector_width = 0x100A,
  clock_megahertz = 0x100C,
  float_abilities = 0x101B,
  memory_bytes = 0x101F,
  local_memory_type = 0x1022,
  local_bytes = 0x1023,
  device_name = 0x102B,
  driver_version = 0x102D,
  extensions = 0x1030,
  device_platform = 0x1031,
  has_unified_memory = 0x1035,
  queue_properties = 0x1093,
  buffer_bytes = 0x1102,
  buffer_context = 0x1106,
  buffer_parent = 0x1107,
  buffer_origin = 0x1108,
  program_devices = 0x1163,
  binary_sizes = 0x1165,
  binaries = 0x1166,
  build_log = 0x1183,
  kernel_arguments = 0x1191,
  kernel_local_bytes = 0x11B2,
  intel_sub_group_sizes = 0x4108,
};

inline constexpr std::uint64_t cpu_device = 1U << 1U;
inline constexpr std::uint64_t all_devices = 0xFFFFFFFF;
inline constexpr std::uint64_t out_of_order_queue = 1U << 0U;
inline constexpr std::uint64_t read_write_buffer = 1U << 0U;
inline constexpr std::uint64_t copied_buffer = 1U << 5U;
inline constexpr std::uint64_t correctly_rounded_division = 1U << 7U;
inline constexpr unsigned dedicated_local_memory = 1;

/// The name that the specification gives an error.
std::string name_of_error(int code);
[[noreturn]] void fail_call(const char* name, int code, const std::string& details = {});

[[noreturn]] inline void fail_plainly(const char* name, int code) { fail_call(name, code); }

template <class... Parameters>
using Call = CheckedCall<fail_plainly, Parameters...>;

/// A function that makes an object, and the one that releases it.
template <class... Parameters>
class Factory {
 public:
  Factory(const SharedLibrary& library, const char* name, const char* release)
      : name_(name),
        create_(library.require<Handle(Parameters..., int*)>(name)),
        release_(library.require<int(Handle)>(release)) {}

  [[nodiscard]] Handle create(Parameters... arguments) const {
    int code = 0;
    Handle made = create_(arguments..., &code);
    if (code != 0) fail_call(name_, code);
    return made;
  }
  void release(Handle handle) const noexcept { release_(handle); }
  [[nodiscard]] Owned own(Handle handle) const { return {handle, release_}; }
  Owned operator()(Parameters... arguments) const { return own(create(arguments...)); }

 private:
  const char* name_;
  Handle (*create_)(Parameters..., int*);
  int (*release_)(Handle);
};

struct Runtime {
  using Size = std::size_t;
  using Info = Call<Handle, Query, Size, void*, Size*>;
  using InfoOnDevice = Call<Handle, Handle, Query, Size, void*, Size*>;

  SharedLibrary library{{"libOpenCL.so.1"}, "no OpenCL loader was found", "install one with your GPU's driver"};

  Call<unsigned, Handle*, unsigned*> platforms{library, "clGetPlatformIDs"};
  Call<Handle, std::uint64_t, unsigned, Handle*, unsigned*> devices{library, "clGetDeviceIDs"};
  Info platform_info{library, "clGetPlatformInfo"};
  Info device_info{library, "clGetDeviceInfo"};
  Info queue_info{library, "clGetCommandQueueInfo"};
  Info buffer_info{library, "clGetMemObjectInfo"};
  Info program_info{library, "clGetProgramInfo"};
  Info kernel_info{library, "clGetKernelInfo"};
  InfoOnDevice build_info{library, "clGetProgramBuildInfo"};
  InfoOnDevice group_info{library, "clGetKernelWorkGroupInfo"};

  Factory<const std::intptr_t*, unsigned, const Handle*, void*, void*> context{library, "clCreateContext",
                                                                               "clReleaseContext"};
  Call<Handle> retain_context{library, "clRetainContext"};
  Factory<Handle, Handle, std::uint64_t> queue{library, "clCreateCommandQueue", "clReleaseCommandQueue"};
  Factory<Handle, std::uint64_t, Size, const void*> buffer{library, "clCreateBuffer", "clReleaseMemObject"};
  Factory<Handle, unsigned, const char**, const Size*> program_from_source{library, "clCreateProgramWithSource",
                                                                           "clReleaseProgram"};
  Factory<Handle, unsigned, const Handle*, const Size*, const char**, int*> program_from_binary{
      library, "clCreateProgramWithBinary", "clReleaseProgram"};
  Call<Handle, unsigned, const Handle*, const char*, void*, void*> build{library, "clBuildProgram"};
  Factory<Handle, const char*> kernel{library, "clCreateKernel", "clReleaseKernel"};

  Call<Handle, unsigned, Size, const void*> set_argument{library, "clSetKernelArg"};
  Call<Handle, Handle, unsigned, const Size*, const Size*, const Size*, unsigned, const Handle*, Handle*> launch{
      library, "clEnqueueNDRangeKernel"};
  Call<Handle, Handle, unsigned, Size, Size, const void*, unsigned, const Handle*, Handle*> write{
      library, "clEnqueueWriteBuffer"};
  Call<Handle, Handle, unsigned, Size, Size, void*, unsigned, const Handle*, Handle*> read{library,
                                                                                           "clEnqueueReadBuffer"};
  Call<Handle, unsigned, const Handle*, Handle*> barrier{library, "clEnqueueBarrierWithWaitList"};
  Call<Handle, unsigned, const Handle*, Handle*> marker{library, "clEnqueueMarkerWithWaitList"};
  Call<Handle> flush{library, "clFlush"};
  Call<Handle> finish{library, "clFinish"};
};

/// Loads the library on first use. Throws Status::unavailable if there is none.
const Runtime& runtime();

/// `subject` is the object asked about, then its device if the function takes one, then the Query.
template <class Value, class Function, class... Subject>
Value ask(const Function& function, Subject... subject) {
  Value value{};
  function(subject..., sizeof(Value), static_cast<void*>(&value), nullptr);
  return value;
}

template <class Element, class Function, class... Subject>
std::vector<Element> ask_list(const Function& function, Subject... subject) {
  std::size_t bytes = 0;
  function(subject..., 0, nullptr, &bytes);
  std::vector<Element> list(bytes / sizeof(Element));
  if (bytes != 0) function(subject..., bytes, static_cast<void*>(list.data()), nullptr);
  return list;
}

template <class Function, class... Subject>
std::string ask_text(const Function& function, Subject... subject) {
  std::vector<char> letters = ask_list<char>(function, subject...);
  letters.push_back('\0');
  return letters.data();
}

/// Those of every platform, with the CPUs last.
std::vector<Handle> list_devices();

}  // namespace gemmsmith::detail::opencl
