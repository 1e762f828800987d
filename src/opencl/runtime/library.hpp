// OpenCL 1.2, opened at run time, so that no loader is needed until a device is.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl_ext.h>

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "support/shared_library.hpp"

namespace gemmsmith::detail::opencl {

/// Any of OpenCL's objects. The public interface passes them so.
using Handle = void*;
using Owned = std::shared_ptr<void>;

/// The name that the specification gives an error.
std::string name_of_error(int code);
[[noreturn]] void fail_call(const char* name, int code, const std::string& details = {});

/// One of the loader's functions, which takes a Handle wherever it has an object, or a list of them for a list.
template <class Signature>
class Entry;

template <class Result, class... Parameters>
class Entry<Result(Parameters...)> {
 public:
  Entry(const SharedLibrary& library, const char* name)
      : name_(name), function_(library.require<Result(Parameters...)>(name)) {}

  template <class... Given>
  [[nodiscard]] Result unchecked(Given... arguments) const noexcept {
    return function_(as<Parameters>(arguments)...);
  }
  /// For a function that returns an error code.
  template <class... Given>
  void operator()(Given... arguments) const {
    check(unchecked(arguments...));
  }
  void check(cl_int code) const {
    if (code != CL_SUCCESS) fail_call(name_, code);
  }

 private:
  template <class Parameter, class Given>
  static Parameter as(Given argument) {
    if constexpr (std::is_same_v<Given, Handle*> || std::is_same_v<Given, const Handle*>) {
      return reinterpret_cast<Parameter>(argument);
    } else {
      return static_cast<Parameter>(argument);
    }
  }

  const char* name_;
  Result (*function_)(Parameters...);
};

/// A function that makes an object, and the one that releases it.
template <class Create, class Release>
class Factory {
 public:
  Factory(const SharedLibrary& library, const char* create, const char* release)
      : create_(library, create), release_(library, release) {}

  template <class... Given>
  [[nodiscard]] Handle create(Given... arguments) const {
    cl_int code = CL_SUCCESS;
    Handle made = create_.unchecked(arguments..., &code);
    create_.check(code);
    return made;
  }
  void release(Handle handle) const noexcept { static_cast<void>(release_.unchecked(handle)); }
  [[nodiscard]] Owned own(Handle handle) const {
    return {handle, [this](Handle owned) { release(owned); }};
  }
  template <class... Given>
  Owned operator()(Given... arguments) const {
    return own(create(arguments...));
  }

 private:
  Entry<Create> create_;
  Entry<Release> release_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot have them.
#define ENTRY(member, function) \
  Entry<decltype(function)> member { library, #function }
#define FACTORY(member, create, release) \
  Factory<decltype(create), decltype(release)> member { library, #create, #release }
// NOLINTEND(bugprone-macro-parentheses)
struct Runtime {
  SharedLibrary library{{"libOpenCL.so.1"}, "no OpenCL loader was found", "install one with your GPU's driver"};

  ENTRY(platforms, clGetPlatformIDs);
  ENTRY(devices, clGetDeviceIDs);
  ENTRY(platform_info, clGetPlatformInfo);
  ENTRY(device_info, clGetDeviceInfo);
  ENTRY(queue_info, clGetCommandQueueInfo);
  ENTRY(buffer_info, clGetMemObjectInfo);
  ENTRY(program_info, clGetProgramInfo);
  ENTRY(kernel_info, clGetKernelInfo);
  ENTRY(build_info, clGetProgramBuildInfo);
  ENTRY(group_info, clGetKernelWorkGroupInfo);

  FACTORY(context, clCreateContext, clReleaseContext);
  ENTRY(retain_context, clRetainContext);
  FACTORY(queue, clCreateCommandQueue, clReleaseCommandQueue);
  FACTORY(buffer, clCreateBuffer, clReleaseMemObject);
  FACTORY(program_from_source, clCreateProgramWithSource, clReleaseProgram);
  FACTORY(program_from_binary, clCreateProgramWithBinary, clReleaseProgram);
  ENTRY(build, clBuildProgram);
  FACTORY(kernel, clCreateKernel, clReleaseKernel);

  ENTRY(set_argument, clSetKernelArg);
  ENTRY(launch, clEnqueueNDRangeKernel);
  ENTRY(write, clEnqueueWriteBuffer);
  ENTRY(read, clEnqueueReadBuffer);
  ENTRY(barrier, clEnqueueBarrierWithWaitList);
  ENTRY(marker, clEnqueueMarkerWithWaitList);
  ENTRY(flush, clFlush);
  ENTRY(finish, clFinish);
};
#undef ENTRY
#undef FACTORY

/// Loads the library on first use. Throws Status::unavailable if there is none.
const Runtime& runtime();

/// `subject` is the object asked about, then its device if the function takes one, then the name of the fact.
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
