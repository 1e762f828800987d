// Turns views into a problem.
#include "gemmsmith/matmul.hpp"

#include "support/fail.hpp"

namespace gemmsmith {
namespace {

using detail::refuse;

/// The view's layout, with stride 0 in each batch dimension that it broadcasts.
Layout broadcast_batch(const char* name, const ConstView& view, const Batch& batch) {
  Layout layout = view.layout;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (view.batch[index] == batch[index]) continue;
    if (view.batch[index] != 1) {
      refuse("matmul: batch dimension ", index, " has extent ", view.batch[index], " in ", name, " but ", batch[index],
             " in D; it must be D's, or 1");
    }
    layout.batch_strides[index] = 0;
  }
  return layout;
}

Layout broadcast_addend(const ConstView& c, const View& d) {
  if ((c.rows != d.rows && c.rows != 1) || (c.columns != d.columns && c.columns != 1)) {
    refuse("matmul: C is ", c.rows, "x", c.columns, " but D is ", d.rows, "x", d.columns,
           "; each extent of C must be D's, or 1");
  }
  Layout layout = broadcast_batch("C", c, d.batch);
  if (c.rows == 1) layout.row_stride = 0;
  if (c.columns == 1) layout.column_stride = 0;
  return layout;
}

}  // namespace

void matmul(const ConstView& a, const ConstView& b, const View& d, const MatmulOptions& options) {
  if (a.columns != b.rows) {
    refuse("matmul: A is ", a.rows, "x", a.columns, " but B is ", b.rows, "x", b.columns,
           "; A's columns must equal B's rows");
  }
  if (d.rows != a.rows || d.columns != b.columns) {
    refuse("matmul: D is ", d.rows, "x", d.columns, " but A times B is ", a.rows, "x", b.columns,
           "; D must have A's rows and B's columns");
  }
  Problem problem{.m = d.rows,
                  .n = d.columns,
                  .k = a.columns,
                  .batch = d.batch,
                  .a = broadcast_batch("A", a, d.batch),
                  .b = broadcast_batch("B", b, d.batch),
                  .d = d.layout,
                  .numerics = options.numerics,
                  .b_is_constant = options.b_is_constant};
  Operands operands{.a = a.data, .b = b.data, .d = d.data, .alpha = options.alpha, .beta = options.beta};
  if (options.c) {
    problem.c = broadcast_addend(*options.c, d);
    operands.c = options.c->data;
  }
  matmul(options.device ? *options.device : Device::cpu(), std::move(problem), operands, options.stream,
         {.limits = options.limits}, options.allocator);
}

}  // namespace gemmsmith
