// Multiplies two matrices on the CPU. Prints 22 28 49 64.
#include <cstdio>
#include <gemmsmith/gemmsmith.hpp>

int main() {
  const float a[] = {1, 2, 3, 4, 5, 6};
  const float b[] = {1, 2, 3, 4, 5, 6};
  float d[4];
  gemmsmith::matmul(gemmsmith::row_major(a, 2, 3), gemmsmith::row_major(b, 3, 2), gemmsmith::row_major(d, 2, 2));
  std::printf("%g %g %g %g\n", d[0], d[1], d[2], d[3]);
}
