/* The C interface. It mirrors the C++ one, whose headers hold the contracts.
 *
 * Zero is the default of every field except alpha. A struct that is passed by pointer starts with its own size, so
 * that later releases can add fields at the end:
 *
 *     gemmsmith_problem problem = {.size = sizeof problem, .m = 64, ...};
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "gemmsmith/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using): this is C. */
typedef enum gemmsmith_status {
  GEMMSMITH_SUCCESS = 0,
  GEMMSMITH_INVALID_ARGUMENT = 1,
  GEMMSMITH_UNSUPPORTED = 2,
  GEMMSMITH_UNAVAILABLE = 3,
  GEMMSMITH_OUT_OF_MEMORY = 4,
  GEMMSMITH_DEVICE_ERROR = 5
} gemmsmith_status;

enum { GEMMSMITH_F32, GEMMSMITH_F64, GEMMSMITH_F16, GEMMSMITH_BF16, GEMMSMITH_C64, GEMMSMITH_C128 };
enum { GEMMSMITH_MATH_STRICT, GEMMSMITH_MATH_SPLIT, GEMMSMITH_MATH_TF32, GEMMSMITH_MATH_BF16, GEMMSMITH_MATH_F16 };
enum { GEMMSMITH_ACCUMULATION_STRICT, GEMMSMITH_ACCUMULATION_RELAXED };
enum { GEMMSMITH_REPRODUCIBILITY_DETERMINISTIC, GEMMSMITH_REPRODUCIBILITY_INVARIANT, GEMMSMITH_REPRODUCIBILITY_NONE };

typedef struct gemmsmith_device gemmsmith_device;
typedef struct gemmsmith_plan gemmsmith_plan;

typedef struct gemmsmith_layout {
  int32_t type;
  int32_t alignment;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_strides[4];
  int32_t conjugate;
  int32_t pointer_array;
} gemmsmith_layout;

typedef struct gemmsmith_problem {
  size_t size;
  int64_t m, n, k;
  int32_t batch_rank; /* How many entries of batch count. */
  int64_t batch[4];
  gemmsmith_layout a, b, d;
  const gemmsmith_layout* c; /* Null: laid out like D. */
  int32_t math, accumulation, reproducibility;
  int32_t b_is_constant;
} gemmsmith_problem;

typedef struct gemmsmith_options {
  size_t size;
  const size_t* max_workspace_bytes; /* Null: no limit. */
  int32_t max_processors;
  const char* kernel;
  /* The source of gemmsmith_matmul's workspace. */
  void* (*allocate)(void* context, size_t bytes, void* stream);
  void (*release)(void* context, void* memory, void* stream);
  void* allocator_context;
  int32_t tune;
  void* stream; /* For gemmsmith_plan_create, which tunes nothing while this stream is being captured. */
} gemmsmith_options;

typedef struct gemmsmith_operands {
  size_t size;
  const void *a, *b, *c;
  void* d;
  double alpha, alpha_imaginary;
  double beta, beta_imaginary;
  void* workspace;
  size_t workspace_bytes;
  void* stream;
  size_t a_offset, b_offset, c_offset, d_offset, workspace_offset; /* In bytes. */
  /* Null keeps the problem's value. Each list of strides has four entries. */
  const int64_t *m, *a_batch_strides, *b_batch_strides, *c_batch_strides, *d_batch_strides;
  void* const* wait_for;
  size_t wait_for_count;
  void** completion;
} gemmsmith_operands;
/* NOLINTEND(modernize-use-using) */

/* The message of this thread's latest failure, valid until its next one. */
GEMMSMITH_API const char* gemmsmith_last_error(void);
GEMMSMITH_API const char* gemmsmith_version(void);

GEMMSMITH_API gemmsmith_status gemmsmith_device_open(const char* name, gemmsmith_device** device);
GEMMSMITH_API gemmsmith_status gemmsmith_device_from_cuda_context(void* context, gemmsmith_device** device);
GEMMSMITH_API gemmsmith_status gemmsmith_device_synchronize(const gemmsmith_device* device, void* stream);
/* Plans made on the device stay valid. */
GEMMSMITH_API void gemmsmith_device_close(gemmsmith_device* device);

/* Here and in gemmsmith_matmul, a null device is the CPU and options may be null. */
GEMMSMITH_API gemmsmith_status gemmsmith_plan_create(const gemmsmith_device* device, const gemmsmith_problem* problem,
                                                     const gemmsmith_options* options, gemmsmith_plan** plan);
GEMMSMITH_API size_t gemmsmith_plan_workspace_bytes(const gemmsmith_plan* plan);
/* Valid until the plan is destroyed. */
GEMMSMITH_API const char* gemmsmith_plan_kernel(const gemmsmith_plan* plan);
GEMMSMITH_API gemmsmith_status gemmsmith_plan_run(const gemmsmith_plan* plan, const gemmsmith_operands* operands);
GEMMSMITH_API void gemmsmith_plan_destroy(gemmsmith_plan* plan);

/* Plans and runs. Alignment is taken from the addresses, and a workspace is allocated unless one is given. */
GEMMSMITH_API gemmsmith_status gemmsmith_matmul(const gemmsmith_device* device, const gemmsmith_problem* problem,
                                                const gemmsmith_operands* operands, const gemmsmith_options* options);

GEMMSMITH_API gemmsmith_status gemmsmith_set_num_threads(int count);
GEMMSMITH_API gemmsmith_status gemmsmith_get_num_threads(int* count);
GEMMSMITH_API gemmsmith_status gemmsmith_set_isa(const char* name);
GEMMSMITH_API gemmsmith_status gemmsmith_set_cache_dir(const char* path);
GEMMSMITH_API gemmsmith_status gemmsmith_set_online_tuning(int is_on);
GEMMSMITH_API gemmsmith_status gemmsmith_set_tuning_file(const char* path);
GEMMSMITH_API gemmsmith_status gemmsmith_set_record_file(const char* path);
GEMMSMITH_API gemmsmith_status gemmsmith_set_verbose(int level);
GEMMSMITH_API gemmsmith_status gemmsmith_set_log_sink(void (*sink)(void* context, int level, const char* line),
                                                      void* context);

#ifdef __cplusplus
}
#endif
