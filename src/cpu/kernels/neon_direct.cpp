// The direct microkernels for NEON. They are many, so they compile beside the others.
#include "cpu/kernels/arm.hpp"
#include "cpu/kernels/assemble_direct.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Neon : ArmInstructions<Neon> {};

}  // namespace

constinit const DirectKernelSet neon_direct_kernels = assemble_direct<Neon, 32>();

}  // namespace gemmsmith::detail::cpu
