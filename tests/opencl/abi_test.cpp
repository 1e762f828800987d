// The hand-written declarations of OpenCL, against the Khronos headers.
#include <gtest/gtest.h>

#if __has_include(<CL/cl_ext.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>

#include "opencl/runtime/library.hpp"

namespace gemmsmith::detail::opencl {
namespace {

TEST(OpenclAbi, Constants) {
  const std::pair<Query, unsigned> queries[] = {{Query::platform_version, CL_PLATFORM_VERSION},
                                                {Query::device_type, CL_DEVICE_TYPE},
                                                {Query::device_vendor, CL_DEVICE_VENDOR_ID},
                                                {Query::compute_units, CL_DEVICE_MAX_COMPUTE_UNITS},
                                                {Query::max_group_size, CL_DEVICE_MAX_WORK_GROUP_SIZE},
                                                {Query::float_vector_width, CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT},
                                                {Query::clock_megahertz, CL_DEVICE_MAX_CLOCK_FREQUENCY},
                                                {Query::float_abilities, CL_DEVICE_SINGLE_FP_CONFIG},
                                                {Query::memory_bytes, CL_DEVICE_GLOBAL_MEM_SIZE},
                                                {Query::local_memory_type, CL_DEVICE_LOCAL_MEM_TYPE},
                                                {Query::local_bytes, CL_DEVICE_LOCAL_MEM_SIZE},
                                                {Query::device_name, CL_DEVICE_NAME},
                                                {Query::driver_version, CL_DRIVER_VERSION},
                                                {Query::extensions, CL_DEVICE_EXTENSIONS},
                                                {Query::device_platform, CL_DEVICE_PLATFORM},
                                                {Query::has_unified_memory, CL_DEVICE_HOST_UNIFIED_MEMORY},
                                                {Query::queue_properties, CL_QUEUE_PROPERTIES},
                                                {Query::buffer_bytes, CL_MEM_SIZE},
                                                {Query::buffer_context, CL_MEM_CONTEXT},
                                                {Query::buffer_parent, CL_MEM_ASSOCIATED_MEMOBJECT},
                                                {Query::buffer_origin, CL_MEM_OFFSET},
                                                {Query::program_devices, CL_PROGRAM_DEVICES},
                                                {Query::binary_sizes, CL_PROGRAM_BINARY_SIZES},
                                                {Query::binaries, CL_PROGRAM_BINARIES},
                                                {Query::build_log, CL_PROGRAM_BUILD_LOG},
                                                {Query::kernel_arguments, CL_KERNEL_NUM_ARGS},
                                                {Query::kernel_local_bytes, CL_KERNEL_LOCAL_MEM_SIZE},
                                                {Query::intel_sub_group_sizes, CL_DEVICE_SUB_GROUP_SIZES_INTEL}};
  for (const auto& [ours, theirs] : queries) EXPECT_EQ(static_cast<unsigned>(ours), theirs);
  const std::pair<std::uint64_t, std::uint64_t> flags[] = {
      {cpu_device, CL_DEVICE_TYPE_CPU},
      {all_devices, CL_DEVICE_TYPE_ALL},
      {out_of_order_queue, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE},
      {read_write_buffer, CL_MEM_READ_WRITE},
      {copied_buffer, CL_MEM_COPY_HOST_PTR},
      {correctly_rounded_division, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT},
      {dedicated_local_memory, CL_LOCAL}};
  for (const auto& [ours, theirs] : flags) EXPECT_EQ(ours, theirs);
  EXPECT_EQ(name_of_error(CL_KERNEL_ARG_INFO_NOT_AVAILABLE), "CL_KERNEL_ARG_INFO_NOT_AVAILABLE");
  EXPECT_EQ(name_of_error(CL_INVALID_PROPERTY), "CL_INVALID_PROPERTY");
}

}  // namespace
}  // namespace gemmsmith::detail::opencl
#else
TEST(OpenclAbi, MatchesTheHeaders) { GTEST_SKIP() << "the OpenCL headers are not installed"; }
#endif
