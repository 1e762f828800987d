/* Prints "right" for each of a few calls that it makes with no memory to spare. With an argument, the first call of the
 * library comes before the shortage. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { side = 200, elements = side * side };

void cblas_dgemm(int, int, int, int, int, int, double, const double*, int, const double*, int, double, double*, int);
void cblas_dsyrk(int, int, int, int, int, double, const double*, int, double, double*, int);
void cblas_daxpy(int, double, const double*, int, double*, int);

static double a[elements];
static double c[elements];

static void report(int is_right) { fputs(is_right ? "right\n" : "wrong\n", stderr); }

int main(int count, char** arguments) {
  (void)arguments;
  for (int index = 0; index < elements; ++index) a[index] = 1;
  if (count > 1) cblas_dgemm(102, 111, 111, 1, 1, 1, 1, a, 1, a, 1, 0, c, 1);
  const struct rlimit none = {1, 1};
  setrlimit(RLIMIT_DATA, &none);
  for (void* volatile taken = a; taken != NULL;) taken = malloc(16);

  cblas_dgemm(102, 112, 111, 4, 4, 4, 1, a, 4, a, 4, 0, c, 4);
  report(c[15] == 4);
  cblas_dgemm(102, 112, 111, side, side, side, 2, a, side, a, side, 0, c, side);
  report(c[0] == 2 * side && c[elements - 1] == 2 * side);
  cblas_dsyrk(102, 122, 111, side, side, 1, a, side, 1, c, side);
  report(c[1] == 3 * side && c[side] == 2 * side);
  cblas_daxpy(side, 5, a, 1, c, 2);
  report(c[2] == 3 * side + 5);
}
