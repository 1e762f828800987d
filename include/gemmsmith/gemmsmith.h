/* The C interface. It mirrors the C++ one, whose headers hold the contracts.
 *
 * Zero is the default of every field except the extents and groups of a table. A struct that starts with its own size
 * may gain fields at its end in a later release, and the others never change:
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

enum {
  GEMMSMITH_F32,
  GEMMSMITH_F64,
  GEMMSMITH_F16,
  GEMMSMITH_BF16,
  GEMMSMITH_C64,
  GEMMSMITH_C128,
  GEMMSMITH_E4M3,
  GEMMSMITH_E5M2,
  GEMMSMITH_E4M3FNUZ,
  GEMMSMITH_E5M2FNUZ,
  GEMMSMITH_E2M1,
  GEMMSMITH_E3M0,
  GEMMSMITH_E8M0,
  GEMMSMITH_S4,
  GEMMSMITH_U4,
  GEMMSMITH_S8,
  GEMMSMITH_U8,
  GEMMSMITH_S16,
  GEMMSMITH_S32,
  GEMMSMITH_S64,
  GEMMSMITH_BOOLEAN
};
enum {
  GEMMSMITH_OP_RELU,
  GEMMSMITH_OP_ELU,
  GEMMSMITH_OP_LINEAR,
  GEMMSMITH_OP_CLIP,
  GEMMSMITH_OP_POW,
  GEMMSMITH_OP_LOGISTIC,
  GEMMSMITH_OP_SWISH,
  GEMMSMITH_OP_SOFT_RELU,
  GEMMSMITH_OP_MISH,
  GEMMSMITH_OP_HARDSIGMOID,
  GEMMSMITH_OP_HARDSWISH,
  GEMMSMITH_OP_GELU_ERF,
  GEMMSMITH_OP_GELU_TANH,
  GEMMSMITH_OP_ABS,
  GEMMSMITH_OP_EXP,
  GEMMSMITH_OP_LOG,
  GEMMSMITH_OP_SQRT,
  GEMMSMITH_OP_SQUARE,
  GEMMSMITH_OP_TANH,
  GEMMSMITH_OP_ROUND,
  GEMMSMITH_OP_ADD,
  GEMMSMITH_OP_SUB,
  GEMMSMITH_OP_MUL,
  GEMMSMITH_OP_DIV,
  GEMMSMITH_OP_MIN,
  GEMMSMITH_OP_MAX,
  GEMMSMITH_OP_GE,
  GEMMSMITH_OP_GT,
  GEMMSMITH_OP_LE,
  GEMMSMITH_OP_LT,
  GEMMSMITH_OP_EQ,
  GEMMSMITH_OP_NE,
  GEMMSMITH_OP_PRELU,
  GEMMSMITH_OP_SUM,
  GEMMSMITH_OP_SELECT,
  GEMMSMITH_OP_RELU_GRADIENT,
  GEMMSMITH_OP_SWISH_GRADIENT,
  GEMMSMITH_OP_GELU_ERF_GRADIENT,
  GEMMSMITH_OP_GELU_TANH_GRADIENT
};
enum { GEMMSMITH_OVERFLOW_STANDARD, GEMMSMITH_OVERFLOW_SATURATE, GEMMSMITH_OVERFLOW_WRAP };
enum { GEMMSMITH_ROUNDING_NEAREST_EVEN, GEMMSMITH_ROUNDING_STOCHASTIC };
enum {
  GEMMSMITH_MATH_STRICT,
  GEMMSMITH_MATH_SPLIT,
  GEMMSMITH_MATH_TF32,
  GEMMSMITH_MATH_BF16,
  GEMMSMITH_MATH_F16,
  GEMMSMITH_MATH_IEEE,
  GEMMSMITH_MATH_FP8,
  GEMMSMITH_MATH_INT8
};
enum { GEMMSMITH_TRIANGLE_NONE, GEMMSMITH_TRIANGLE_UPPER, GEMMSMITH_TRIANGLE_LOWER };
enum { GEMMSMITH_GROUPING_NONE, GEMMSMITH_GROUPING_M, GEMMSMITH_GROUPING_N, GEMMSMITH_GROUPING_K };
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
  uint64_t packing;
} gemmsmith_layout;

typedef struct gemmsmith_table {
  int64_t rows, columns;
  gemmsmith_layout layout;
  int64_t group_rows, group_columns;
  int32_t on_host; /* If set, only the layout's type counts. */
} gemmsmith_table;

/* Here and below, whatever is optional is absent if null. */
typedef struct gemmsmith_quantization {
  const gemmsmith_table *scale, *zero_point;
} gemmsmith_quantization;

typedef struct gemmsmith_post_op {
  int32_t op;
  const double *alpha, *beta;
  const gemmsmith_table *operand, *condition;
} gemmsmith_post_op;

typedef struct gemmsmith_gate {
  int32_t activation; /* An op. SwiGLU takes GEMMSMITH_OP_SWISH. */
  int32_t is_interleaved;
  const double *alpha, *limit;
  double offset;
} gemmsmith_gate;

/* An array, or for a table that is on the host, `value`. */
typedef struct gemmsmith_table_data {
  const void* data;
  size_t offset;
  const double* value;
} gemmsmith_table_data;

typedef struct gemmsmith_memory {
  void* data;
  size_t offset;
} gemmsmith_memory;

typedef struct gemmsmith_const_memory {
  const void* data;
  size_t offset;
} gemmsmith_const_memory;

typedef struct gemmsmith_view {
  size_t size;
  gemmsmith_memory memory;
  int64_t rows, columns;
  gemmsmith_layout layout;
  int32_t batch_rank;
  int64_t batch[4];
} gemmsmith_view;

typedef struct gemmsmith_problem {
  size_t size;
  int64_t m, n, k;
  int32_t batch_rank; /* How many entries of batch count. */
  int64_t batch[4];
  gemmsmith_layout a, b, d;
  const gemmsmith_layout* c; /* Null: laid out like D. */
  int32_t math, accumulation, reproducibility;
  int32_t b_is_constant;
  gemmsmith_quantization a_quantization, b_quantization, d_quantization;
  const gemmsmith_table *a_group_sums, *bias;
  const gemmsmith_post_op* post_ops;
  size_t post_op_count;
  int32_t overflow, rounding, amax;
  const gemmsmith_layout *pre_activation, *a_row_sums, *b_column_sums;
  int32_t d_triangle, d_is_mirrored;
  int32_t grouping, output_scale_is_power_of_two;
  const int64_t* a_stored_rows;
  const gemmsmith_table *a_tensor_scale, *b_tensor_scale, *output_scale;
  const gemmsmith_gate *gate, *gate_gradient;
  gemmsmith_layout saved_pre_activation; /* Of a gate's gradient. */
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
  const double* alpha; /* Null: 1. */
  double alpha_imaginary, beta, beta_imaginary;
  void* workspace;
  size_t workspace_bytes;
  void* stream;
  size_t a_offset, b_offset, c_offset, d_offset, workspace_offset; /* In bytes. */
  /* Null keeps the problem's value. Each list of strides has four entries. */
  const int64_t *m, *a_batch_strides, *b_batch_strides, *c_batch_strides, *d_batch_strides;
  void* const* wait_for;
  size_t wait_for_count;
  void** completion;
  gemmsmith_table_data a_scale, a_zero_point, b_scale, b_zero_point, d_scale, d_zero_point, a_group_sums, bias;
  const gemmsmith_table_data* post_op_inputs;
  size_t post_op_input_count;
  gemmsmith_memory pre_activation, amax, a_row_sums, b_column_sums;
  uint64_t seed;
  gemmsmith_table_data a_tensor_scale, b_tensor_scale;
  gemmsmith_memory output_scale;
  gemmsmith_const_memory group_ends, a_row_indices;
  const struct gemmsmith_gate_operands* gate;
} gemmsmith_operands;

typedef struct gemmsmith_gate_operands {
  size_t size;
  gemmsmith_const_memory b;
  gemmsmith_table_data b_scale, b_zero_point, b_tensor_scale, bias;
  gemmsmith_memory pre_activation;
  gemmsmith_const_memory saved_values, saved_gates;
  gemmsmith_memory gate_gradients;
} gemmsmith_gate_operands;

/* A destination of gemmsmith_quantize_copies. */
typedef struct gemmsmith_quantized_copy {
  size_t size;
  const gemmsmith_view* to;
  gemmsmith_quantization tables;
  gemmsmith_memory scale, zero_point;
  int32_t scale_is_power_of_two;
} gemmsmith_quantized_copy;

typedef struct gemmsmith_routes {
  size_t size;
  gemmsmith_memory group_ends, row_tokens, choice_rows, row_choices;
} gemmsmith_routes;
/* NOLINTEND(modernize-use-using) */

/* The message of this thread's latest failure, valid until its next one. */
GEMMSMITH_API const char* gemmsmith_last_error(void);
GEMMSMITH_API const char* gemmsmith_version(void);

GEMMSMITH_API gemmsmith_status gemmsmith_device_open(const char* name, gemmsmith_device** device);
GEMMSMITH_API gemmsmith_status gemmsmith_device_from_cuda_context(void* context, gemmsmith_device** device);
GEMMSMITH_API gemmsmith_status gemmsmith_device_from_opencl_context(void* context, void* id, gemmsmith_device** device);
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

/* A null device is the CPU in these too. With `may_pack`, B may get a packed layout. */
GEMMSMITH_API gemmsmith_status gemmsmith_best_layouts(const gemmsmith_device* device, const gemmsmith_problem* problem,
                                                      int may_pack, gemmsmith_layout* a, gemmsmith_layout* b);
GEMMSMITH_API gemmsmith_status gemmsmith_storage_bytes(const gemmsmith_view* view, size_t* bytes);
GEMMSMITH_API gemmsmith_status gemmsmith_repack(const gemmsmith_device* device, const gemmsmith_view* from,
                                                const gemmsmith_view* to, void* stream);
GEMMSMITH_API gemmsmith_status gemmsmith_quantize(const gemmsmith_device* device, const gemmsmith_view* from,
                                                  const gemmsmith_view* to, gemmsmith_quantization tables,
                                                  gemmsmith_memory scale, gemmsmith_memory zero_point, void* stream);
/* `second` may be null. */
GEMMSMITH_API gemmsmith_status gemmsmith_quantize_copies(const gemmsmith_device* device, const gemmsmith_view* from,
                                                         const gemmsmith_quantized_copy* first,
                                                         const gemmsmith_quantized_copy* second, void* stream);
/* Exchanges rows and columns, also those of packed weights. */
GEMMSMITH_API gemmsmith_status gemmsmith_transpose_layout(gemmsmith_layout* layout);

GEMMSMITH_API gemmsmith_status gemmsmith_route(const gemmsmith_device* device, const gemmsmith_view* choices,
                                               int64_t experts, const gemmsmith_routes* routes, void* stream);
/* `weights` may be null. */
GEMMSMITH_API gemmsmith_status gemmsmith_combine(const gemmsmith_device* device, const gemmsmith_view* from,
                                                 const gemmsmith_view* indices, const gemmsmith_view* weights,
                                                 const gemmsmith_view* to, void* stream);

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
