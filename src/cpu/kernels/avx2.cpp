// AVX2 with FMA and F16C. Six rows of two vectors fill twelve of the sixteen registers, and leave the rest for A and B.
#include "cpu/kernels/assemble.hpp"
#include "cpu/kernels/x86.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Avx2 : X86Instructions<Avx2, 32> {};

}  // namespace

constinit const KernelSet avx2_kernels = assemble<Avx2, 6, 2>(1.875, 1.5);

}  // namespace gemmsmith::detail::cpu
