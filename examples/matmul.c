/* Multiplies two matrices on the CPU, from C. Prints 22 28 49 64. */
#include <gemmsmith/gemmsmith.h>
#include <stdio.h>

int main(void) {
  const float a[] = {1, 2, 3, 4, 5, 6};
  const float b[] = {1, 2, 3, 4, 5, 6};
  float d[4];
  const gemmsmith_problem problem = {.size = sizeof problem,
                                     .m = 2,
                                     .n = 2,
                                     .k = 3,
                                     .a = {.type = GEMMSMITH_F32, .row_stride = 3, .column_stride = 1},
                                     .b = {.type = GEMMSMITH_F32, .row_stride = 2, .column_stride = 1},
                                     .d = {.type = GEMMSMITH_F32, .row_stride = 2, .column_stride = 1}};
  const gemmsmith_operands operands = {.size = sizeof operands, .a = a, .b = b, .d = d};
  if (gemmsmith_matmul(NULL, &problem, &operands, NULL) != GEMMSMITH_SUCCESS) {
    puts(gemmsmith_last_error());
    return 1;
  }
  printf("%g %g %g %g\n", d[0], d[1], d[2], d[3]);
  return 0;
}
