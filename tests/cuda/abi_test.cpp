// The hand-written declarations of the driver and cuBLASLt, against NVIDIA's headers.
#include <gtest/gtest.h>

#if __has_include(<cublasLt.h>) && __has_include(<cuda.h>)
#include <cublasLt.h>
#include <cuda.h>

#include "cli/bench/peers/cublaslt.hpp"
#include "cuda/hopper/device/parameters.hpp"
#include "cuda/runtime/driver.hpp"

#define EXPECT_SAME(ours, theirs) EXPECT_EQ(static_cast<long>(ours), static_cast<long>(theirs))

namespace gemmsmith::detail::cuda {
namespace {

TEST(CudaAbi, DriverConstants) {
  EXPECT_SAME(Attribute::clock_kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  EXPECT_SAME(Attribute::multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_SAME(Attribute::memory_clock_kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  EXPECT_SAME(Attribute::memory_bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  EXPECT_SAME(Attribute::l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  EXPECT_SAME(Attribute::threads_per_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  EXPECT_SAME(Attribute::major_version, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_SAME(Attribute::minor_version, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_SAME(Attribute::shared_bytes_per_block, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_SAME(FunctionAttribute::static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_SAME(FunctionAttribute::registers, CU_FUNC_ATTRIBUTE_NUM_REGS);
  EXPECT_SAME(FunctionAttribute::max_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_SAME(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_SAME(CaptureMode::global, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_SAME(MapType::uint8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_SAME(MapType::uint16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_SAME(MapType::uint32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
  EXPECT_SAME(MapType::tfloat32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
  EXPECT_SAME(Swizzle::bytes32, CU_TENSOR_MAP_SWIZZLE_32B);
  EXPECT_SAME(Swizzle::bytes128, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_SAME(L2Promotion::bytes128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  EXPECT_SAME(L2Promotion::bytes256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  EXPECT_SAME(out_of_memory_result, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_SAME(non_blocking_stream, CU_STREAM_NON_BLOCKING);
  EXPECT_SAME(LaunchAttribute::cluster_dimensions, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  EXPECT_SAME(LaunchAttribute::programmatic_serialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_SAME(pool_release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_SAME(PoolProperties{}.allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_SAME(PoolProperties{}.location_type, CU_MEM_LOCATION_TYPE_DEVICE);
}

TEST(CudaAbi, DriverStructs) {
  EXPECT_SAME(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_SAME(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_SAME(sizeof(LaunchConfiguration), sizeof(CUlaunchConfig));
  EXPECT_SAME(offsetof(LaunchConfiguration, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_SAME(offsetof(LaunchConfiguration, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_SAME(sizeof(PoolProperties), sizeof(CUmemPoolProps));
  EXPECT_SAME(offsetof(PoolProperties, location_type), offsetof(CUmemPoolProps, location));
  EXPECT_SAME(sizeof(hopper::TensorMap), sizeof(CUtensorMap));
  EXPECT_GE(alignof(hopper::TensorMap), alignof(CUtensorMap));
}

TEST(CudaAbi, CublasLt) {
  using namespace cli::cublaslt;
  EXPECT_SAME(Data::f32, CUDA_R_32F);
  EXPECT_SAME(Data::f64, CUDA_R_64F);
  EXPECT_SAME(Data::f16, CUDA_R_16F);
  EXPECT_SAME(Data::bf16, CUDA_R_16BF);
  EXPECT_SAME(Data::c64, CUDA_C_32F);
  EXPECT_SAME(Data::c128, CUDA_C_64F);
  EXPECT_SAME(Data::s8, CUDA_R_8I);
  EXPECT_SAME(Data::s32, CUDA_R_32I);
  EXPECT_SAME(Data::e4m3, CUDA_R_8F_E4M3);
  EXPECT_SAME(Data::e5m2, CUDA_R_8F_E5M2);
  EXPECT_SAME(Compute::s32, CUBLAS_COMPUTE_32I);
  EXPECT_SAME(Compute::f32, CUBLAS_COMPUTE_32F);
  EXPECT_SAME(Compute::f64, CUBLAS_COMPUTE_64F);
  EXPECT_SAME(Compute::f32_as_f16, CUBLAS_COMPUTE_32F_FAST_16F);
  EXPECT_SAME(Compute::f32_as_bf16, CUBLAS_COMPUTE_32F_FAST_16BF);
  EXPECT_SAME(Compute::f32_as_tf32, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_SAME(Operation::transpose, CUBLAS_OP_T);
  EXPECT_SAME(Operation::conjugate_transpose, CUBLAS_OP_C);
  EXPECT_SAME(ProductAttribute::first_operation, CUBLASLT_MATMUL_DESC_TRANSA);
  EXPECT_SAME(ProductAttribute::second_operation, CUBLASLT_MATMUL_DESC_TRANSB);
  EXPECT_SAME(ProductAttribute::epilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
  EXPECT_SAME(ProductAttribute::bias, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  EXPECT_SAME(ProductAttribute::first_scale, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
  EXPECT_SAME(ProductAttribute::second_scale, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER);
  EXPECT_SAME(ProductAttribute::fast_accumulation, CUBLASLT_MATMUL_DESC_FAST_ACCUM);
  EXPECT_SAME(ProductAttribute::first_scale_mode, CUBLASLT_MATMUL_DESC_A_SCALE_MODE);
  EXPECT_SAME(ProductAttribute::second_scale_mode, CUBLASLT_MATMUL_DESC_B_SCALE_MODE);
  EXPECT_SAME(ScaleMode::scalar, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F);
  EXPECT_SAME(ScaleMode::outer_vector, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
  EXPECT_SAME(ScaleMode::runs_of_128, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
  EXPECT_SAME(ScaleMode::blocks_of_128, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
  EXPECT_SAME(bias_epilogue, CUBLASLT_EPILOGUE_BIAS);
  EXPECT_SAME(LayoutAttribute::batch_count, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  EXPECT_SAME(LayoutAttribute::batch_stride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  EXPECT_SAME(PreferenceAttribute::max_workspace_bytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  EXPECT_SAME(sizeof(Suggestion), sizeof(cublasLtMatmulHeuristicResult_t));
}

}  // namespace
}  // namespace gemmsmith::detail::cuda
#else
TEST(CudaAbi, MatchesTheHeaders) { GTEST_SKIP() << "the CUDA toolkit's headers are not installed"; }
#endif
