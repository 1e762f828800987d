/* A program for any BLAS, which knows nothing of gemmsmith. Prints 22 28 49 64. */
#include <stdio.h>

void dgemm_(const char* a_operation, const char* b_operation, const int* m, const int* n,
            const int* k, /* NOLINT(readability-identifier-naming) */
            const double* alpha, const double* a, const int* a_leading, const double* b, const int* b_leading,
            const double* beta, double* c, const int* c_leading);

int main(void) {
  const double values[] = {1, 2, 3, 4, 5, 6};
  const double one = 1;
  const double zero = 0;
  const int side = 2;
  const int depth = 3;
  double c[4];
  dgemm_("N", "N", &side, &side, &depth, &one, values, &side, values, &depth, &zero, c, &side);
  printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  return 0;
}
