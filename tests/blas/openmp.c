/* Prints how many threads the process has after products inside a parallel region of two, and after one outside,
 * which any argument leaves out. */
#include <stdio.h>
#include <stdlib.h>

void cblas_sgemm(int, int, int, int, int, int, float, const float*, int, const float*, int, float, float*, int);

static void multiply(void) {
  const int side = 400;
  float* matrices = calloc((size_t)2 * side * side, sizeof(float));
  cblas_sgemm(101, 111, 111, side, side, side, 1, matrices, side, matrices, side, 0, matrices + side * side, side);
  free(matrices);
}

static int threads(void) {
  FILE* status = fopen("/proc/self/status", "r");
  char line[256];
  int count = 0;
  while (fgets(line, sizeof line, status) != NULL && sscanf(line, "Threads: %d", &count) != 1) continue;
  fclose(status);
  return count;
}

int main(int count, char** arguments) {
  (void)arguments;
#pragma omp parallel num_threads(2)
  multiply();
  const int inside = threads();
  if (count == 1) multiply();
  printf("inside %d, outside %d\n", inside, threads());
}
