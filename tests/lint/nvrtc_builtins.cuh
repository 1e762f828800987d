// Declares what NVRTC provides by itself, so that clang-tidy can read the kernels without a CUDA toolkit.
#pragma once

#define __global__ __attribute__((global))
#define __noinline__ __attribute__((noinline))
#define __shared__ __attribute__((shared))
#define __grid_constant__ __attribute__((grid_constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __align__(bytes) __attribute__((aligned(bytes)))

#include <__clang_cuda_builtin_vars.h>

// Stands in for NVRTC's --device-as-default-execution-space.
#pragma clang force_cuda_host_device begin

struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
float2 make_float2(float, float);
float4 make_float4(float, float, float, float);

template <class Value>
Value __shfl_sync(unsigned, Value, int, int = 32);
template <class Value>
Value __shfl_xor_sync(unsigned, Value, int);
template <class Value>
Value __shfl_up_sync(unsigned, Value, unsigned);
unsigned __ballot_sync(unsigned, bool);
unsigned __match_any_sync(unsigned, int);
int __ffs(int);
int __popc(unsigned);
unsigned __funnelshift_lc(unsigned, unsigned, unsigned);
unsigned __funnelshift_r(unsigned, unsigned, unsigned);
float fabsf(float);
float fmaxf(float, float);
template <class Value>
Value __ldcg(const Value*);
template <class Value>
void __stcg(Value*, Value);
template <class Value>
Value min(Value, Value);
template <class Value>
Value max(Value, Value);

unsigned atomicAdd(unsigned*, unsigned);
bool isfinite(float);
#define DECLARE_IN_BOTH_WIDTHS(name) \
  float name(float);                 \
  double name(double)
DECLARE_IN_BOTH_WIDTHS(exp);
DECLARE_IN_BOTH_WIDTHS(expm1);
DECLARE_IN_BOTH_WIDTHS(log);
DECLARE_IN_BOTH_WIDTHS(log1p);
DECLARE_IN_BOTH_WIDTHS(sqrt);
DECLARE_IN_BOTH_WIDTHS(tanh);
DECLARE_IN_BOTH_WIDTHS(erf);
DECLARE_IN_BOTH_WIDTHS(rint);
DECLARE_IN_BOTH_WIDTHS(floor);
DECLARE_IN_BOTH_WIDTHS(fabs);
float pow(float, float);
double pow(double, double);
float __expf(float);
float __fdividef(float, float);
unsigned atomicAnd(unsigned*, unsigned);
unsigned atomicOr(unsigned*, unsigned);
unsigned atomicMax(unsigned*, unsigned);
unsigned atomicInc(unsigned*, unsigned);
unsigned atomicExch(unsigned*, unsigned);
void __threadfence();
int __syncthreads_or(int);
unsigned __byte_perm(unsigned, unsigned, unsigned);

bool __all_sync(unsigned, bool);
void __syncwarp();
bool __any_sync(unsigned, bool);
unsigned long __cvta_generic_to_shared(const void*);
void* __cvta_shared_to_generic(unsigned long);
void* __cvta_global_to_generic(unsigned long);
[[gnu::const]] unsigned __isGlobal(const void*);
unsigned __float_as_uint(float);
float __uint_as_float(unsigned);
long long llabs(long long);
float fmaf(float, float, float);
double fma(double, double, double);
