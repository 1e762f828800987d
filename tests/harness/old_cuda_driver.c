/* All that the search for NVRTC asks of a driver. It claims CUDA 11.8, which is older than any NVRTC we take. */

/* NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): CUDA fixes the symbol. */
int cuDriverGetVersion(int* version) {
  *version = 11080;
  return 0;
}
