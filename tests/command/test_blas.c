/* A peer for the tests of the benchmark. It leaves out the first SKIPPED_STEPS of k. */
#include <stddef.h>

/* NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): the BLAS fixes the symbol. */
void sgemm_(const char* a_operation, const char* b_operation, const int* m, const int* n, const int* k,
            const float* alpha, const float* a, const int* a_leading, const float* b, const int* b_leading,
            const float* beta, float* c, const int* c_leading) {
  for (ptrdiff_t column = 0; column < *n; ++column) {
    for (ptrdiff_t row = 0; row < *m; ++row) {
      float sum = 0;
      for (ptrdiff_t step = SKIPPED_STEPS; step < *k; ++step) {
        sum += a[*a_operation == 'N' ? row + step * *a_leading : step + row * *a_leading] *
               b[*b_operation == 'N' ? step + column * *b_leading : column + step * *b_leading];
      }
      float* const result = c + row + column * *c_leading;
      *result = *alpha * sum + (*beta == 0 ? 0 : *beta * *result);
    }
  }
}
