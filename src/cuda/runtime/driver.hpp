// The part of the CUDA driver interface that is used here, declared by hand so that building needs no toolkit.
// tests/cuda/abi_test.cpp compares it with cuda.h wherever that header is installed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "support/shared_library.hpp"

namespace gemmsmith::detail::cuda {

/// Contexts, modules, functions, streams, events and graphs are all opaque pointers.
using Handle = void*;

enum class Attribute : int {
  clock_kilohertz = 13,
  multiprocessors = 16,
  memory_clock_kilohertz = 36,
  memory_bus_bits = 37,
  l2_bytes = 38,
  threads_per_multiprocessor = 39,
  major_version = 75,
  minor_version = 76,
  shared_bytes_per_block = 97,
};
enum class FunctionAttribute : int { static_shared_bytes = 1, registers = 4, max_dynamic_shared_bytes = 8 };
enum class CaptureMode : int { global = 0, relaxed = 2 };
enum class MapType : int { uint8 = 0, uint16 = 1, uint32 = 2, tfloat32 = 11 };
enum class Swizzle : int { none = 0, bytes32 = 1, bytes64 = 2, bytes128 = 3 };
enum class L2Promotion : int { bytes128 = 2, bytes256 = 3 };

inline constexpr int out_of_memory_result = 2;
inline constexpr unsigned non_blocking_stream = 1;

struct LaunchAttribute {
  enum Id : int { cluster_dimensions = 4, programmatic_serialization = 6 };
  Id id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfiguration {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct PoolProperties {
  int allocation_type = 1;  ///< Pinned.
  int handle_types = 0;
  int location_type = 1;  ///< A device.
  int device = 0;
  std::array<std::uint64_t, 9> unused{};
};
inline constexpr int pool_release_threshold = 4;

[[noreturn]] void fail_call(const char* name, int result);

template <class... Parameters>
using Call = CheckedCall<fail_call, Parameters...>;

struct Driver {
  SharedLibrary library{{"libcuda.so.1"}, "no NVIDIA driver was found", "install one, or use the CPU"};

  Call<int*> version{library, "cuDriverGetVersion"};
  Call<int*> device_count{library, "cuDeviceGetCount"};
  Call<char*, int, int> device_name{library, "cuDeviceGetName"};
  Call<int*, Attribute, int> device_attribute{library, "cuDeviceGetAttribute"};
  Call<std::size_t*, int> device_memory{library, "cuDeviceTotalMem_v2"};
  Call<Handle*, int> retain_primary_context{library, "cuDevicePrimaryCtxRetain"};

  Call<Handle*> current_context{library, "cuCtxGetCurrent"};
  Call<Handle> push_context{library, "cuCtxPushCurrent_v2"};
  Call<Handle*> pop_context{library, "cuCtxPopCurrent_v2"};
  Call<int*> context_device{library, "cuCtxGetDevice"};
  Call<Handle, unsigned long long*> context_id{library, "cuCtxGetId"};
  /// Null before CUDA 12.4.
  int (*green_context_of_stream)(Handle, Handle*) = library.find<int(Handle, Handle*)>("cuStreamGetGreenCtx");

  Call<void**, std::size_t> allocate{library, "cuMemAlloc_v2"};
  Call<void*> release{library, "cuMemFree_v2"};
  Call<Handle*, const PoolProperties*> create_pool{library, "cuMemPoolCreate"};
  Call<Handle, int, void*> set_pool_attribute{library, "cuMemPoolSetAttribute"};
  Call<void**, std::size_t, Handle, Handle> allocate_from_pool{library, "cuMemAllocFromPoolAsync"};
  Call<void*, Handle> release_on_stream{library, "cuMemFreeAsync"};
  Call<void*, const void*, std::size_t> copy{library, "cuMemcpy"};
  Call<void*, const void*, std::size_t, Handle> copy_on_stream{library, "cuMemcpyAsync"};
  Call<void*, unsigned, std::size_t, Handle> fill_words{library, "cuMemsetD32Async"};

  Call<Handle*, const void*> load_module{library, "cuModuleLoadData"};
  Call<Handle*, Handle, const char*> module_function{library, "cuModuleGetFunction"};
  Call<int*, FunctionAttribute, Handle> function_attribute{library, "cuFuncGetAttribute"};
  Call<Handle, FunctionAttribute, int> set_function_attribute{library, "cuFuncSetAttribute"};
  Call<int*, Handle, int, std::size_t> occupancy{library, "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  Call<const LaunchConfiguration*, Handle, const void**, void**> launch{library, "cuLaunchKernelEx"};
  Call<void*, MapType, unsigned, const void*, const std::uint64_t*, const std::uint64_t*, const unsigned*,
       const unsigned*, int, Swizzle, L2Promotion, int>
      encode_tensor_map{library, "cuTensorMapEncodeTiled"};

  Call<Handle*, unsigned> create_stream{library, "cuStreamCreate"};
  Call<Handle> destroy_stream{library, "cuStreamDestroy_v2"};
  Call<Handle> synchronize_stream{library, "cuStreamSynchronize"};
  Call<Handle, unsigned long long*> stream_id{library, "cuStreamGetId"};
  Call<Handle, Handle, unsigned> wait_for_event{library, "cuStreamWaitEvent"};
  Call<Handle*, unsigned> create_event{library, "cuEventCreate"};
  Call<Handle> destroy_event{library, "cuEventDestroy_v2"};
  Call<Handle, Handle> record_event{library, "cuEventRecord"};
  Call<Handle> synchronize_event{library, "cuEventSynchronize"};
  Call<float*, Handle, Handle> elapsed_milliseconds{library, "cuEventElapsedTime"};

  Call<Handle, CaptureMode> begin_capture{library, "cuStreamBeginCapture_v2"};
  Call<Handle, Handle*> end_capture{library, "cuStreamEndCapture"};
  Call<Handle, int*, std::uint64_t*, Handle*, const Handle**, std::size_t*> capture_state{library,
                                                                                          "cuStreamGetCaptureInfo_v2"};
  Call<Handle, int*> stream_is_capturing{library, "cuStreamIsCapturing"};
  Call<CaptureMode*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  Call<Handle*, void*, void (*)(void*), unsigned, unsigned> create_user_object{library, "cuUserObjectCreate"};
  Call<Handle, Handle, unsigned, unsigned> attach_user_object{library, "cuGraphRetainUserObject"};
  Call<Handle*, Handle, unsigned long long> instantiate_graph{library, "cuGraphInstantiateWithFlags"};
  Call<Handle, Handle> launch_graph{library, "cuGraphLaunch"};
  Call<Handle> destroy_graph{library, "cuGraphDestroy"};
  Call<Handle> destroy_instance{library, "cuGraphExecDestroy"};
};

/// Loads and starts the driver on first use. Throws Status::unavailable if there is none, or no GPU.
const Driver& driver();

int device_attribute(int device, Attribute attribute);

/// The GPU's primary context, retained for the life of the process.
Handle primary_context(int device);

/// Makes a context current, and restores the caller's on leaving.
class CurrentContext {
 public:
  explicit CurrentContext(Handle context);
  ~CurrentContext();
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  const Driver* pushed_by_ = nullptr;
};

/// Lets this thread load modules and allocate while a stream is being captured.
class BesideCapture {
 public:
  BesideCapture() { driver_->exchange_capture_mode(&mode_); }
  ~BesideCapture() { driver_->exchange_capture_mode.attempt(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  const Driver* driver_ = &driver();
  CaptureMode mode_ = CaptureMode::relaxed;
};

}  // namespace gemmsmith::detail::cuda
