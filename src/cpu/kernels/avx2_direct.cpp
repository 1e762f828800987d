// The direct microkernels for AVX2. They are many, so they compile beside the others.
#include "cpu/kernels/assemble_direct.hpp"
#include "cpu/kernels/x86.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Avx2 : X86Instructions<Avx2, 32> {};

}  // namespace

constinit const DirectKernelSet avx2_direct_kernels = assemble_direct<Avx2, 16>();

}  // namespace gemmsmith::detail::cpu
