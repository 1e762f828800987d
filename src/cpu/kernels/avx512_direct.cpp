// The direct microkernels for AVX-512. They are many, so they compile beside the others.
#include "cpu/kernels/assemble_direct.hpp"
#include "cpu/kernels/x86.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Avx512 : X86Instructions<Avx512, 64> {};

}  // namespace

constinit const DirectKernelSet avx512_direct_kernels = assemble_direct<Avx512, 32>();

}  // namespace gemmsmith::detail::cpu
