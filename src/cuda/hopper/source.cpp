#include "cuda/hopper/source.hpp"

#include "core/fail.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

/// WGMMA(sums, first, a, b) adds the product of two descriptors to the registers from sums[first] on.
std::string define_wgmma(const KernelSource& source) {
  const auto type = static_cast<DType>(source.constant("input_type"));
  const int columns = source.constant("tile_n");
  const int count = columns / 2;
  std::string registers;
  std::string operands;
  for (int index = 0; index < count; ++index) {
    const std::string separator = index == 0 ? "" : ", ";
    registers += separator + "%" + std::to_string(index);
    operands += separator + "\"+f\"((sums)[(first) + " + std::to_string(index) + "])";
  }
  const bool is_tf32 = type == DType::f32;
  const std::string depth_and_types =
      is_tf32 ? "k8.f32.tf32.tf32" : concat("k16.f32.", name_of(type), ".", name_of(type));
  const std::string transposes =
      is_tf32 ? "" : concat(", ", 1 - source.constant("a_is_k_major"), ", ", 1 - source.constant("b_is_k_major"));
  return concat("#define WGMMA(sums, first, a, b) asm volatile(\"wgmma.mma_async.sync.aligned.m64n", columns,
                depth_and_types, " {", registers, "}, %", count, ", %", count + 1, ", 1, 1, 1", transposes,
                ";\" : ", operands, " : \"l\"(a), \"l\"(b))\n");
}

}  // namespace

KernelSource source_for(const Geometry& geometry, const Shape& shape) {
  return {"hopper_product",
          {{"input_type", geometry.a.type},
           {"c_type", geometry.c.type},
           {"d_type", geometry.d.type},
           {"tile_m", shape.tile_m},
           {"tile_n", shape.tile_n},
           {"consumers", shape.consumers},
           {"is_pingpong", shape.is_pingpong},
           {"cluster_m", shape.cluster_m},
           {"cluster_n", shape.cluster_n},
           {"stages", shape.stages},
           {"store_buffers", shape.store_buffers},
           {"a_is_k_major", shape.a_is_k_major},
           {"b_is_k_major", shape.b_is_k_major},
           {"pieces", shape.pieces}},
          define_wgmma};
}

}  // namespace gemmsmith::detail::cuda::hopper
