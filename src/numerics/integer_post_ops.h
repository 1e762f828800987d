/* The post-ops that take integers to integers, in the C subset of formats.h. It follows epilogue.h. Sums and products
 * wrap, as those of the accumulator do. */
#pragma once

FORMAT_FUNCTION long wrapping_sum(long x, long y) { return (long)((unsigned long)x + (unsigned long)y); }
FORMAT_FUNCTION long wrapping_product(long x, long y) { return (long)((unsigned long)x * (unsigned long)y); }

FORMAT_FUNCTION int compare_integers(int op, long x, long y) {
  if (x == y) return (int)(op == op_ge || op == op_le || op == op_eq);
  return (int)(op == op_ne || (x > y ? op == op_ge || op == op_gt : op == op_le || op == op_lt));
}

FORMAT_FUNCTION long apply_integer_post_op(int op, long x, long y, long condition, long alpha, long beta) {
  switch (op) {
    case op_relu:
      return x < 0 ? wrapping_product(alpha, x) : x;
    case op_linear:
      return wrapping_sum(wrapping_product(alpha, x), beta);
    case op_clip:
      return x < alpha ? alpha : x > beta ? beta : x;
    case op_abs:
      return x < 0 ? wrapping_product(-1, x) : x;
    case op_square:
      return wrapping_product(x, x);
    case op_round:
      return x;
    case op_add:
      return wrapping_sum(x, y);
    case op_sub:
      return wrapping_sum(x, wrapping_product(-1, y));
    case op_mul:
      return wrapping_product(x, y);
    case op_min:
      return y < x ? y : x;
    case op_max:
      return y > x ? y : x;
    case op_prelu:
      return x < 0 ? wrapping_product(x, y) : x;
    case op_sum:
      return wrapping_sum(x, wrapping_product(alpha, wrapping_sum(y, wrapping_product(-1, beta))));
    case op_select:
      return condition != 0 ? x : y;
    default:
      return compare_integers(op, x, y);
  }
}
