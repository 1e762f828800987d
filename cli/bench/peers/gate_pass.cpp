#include "cli/bench/peers/gate_pass.hpp"

#include <fmt/core.h>

#include <array>
#include <string>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::cli {
namespace {

using detail::cuda::driver;

constexpr unsigned block_threads = 256;

/// PTX, which the driver compiles itself. A thread takes 16 bytes of each array, so the pass runs at memory's speed.
std::string kernel_text(std::string_view type) {
  std::string pairs;
  for (int word = 0; word < 4; ++word) {
    pairs += fmt::format("mov.b32 {{x0, x1}}, d{0}; mov.b32 {{y0, y1}}, g{0};\n", word);
    for (int half = 0; half < 2; ++half) {
      pairs += fmt::format(R"(
          cvt.f32.{0} x, x{1}; cvt.f32.{0} y, y{1};
          mul.f32 e, x, -1.4426950408889634; ex2.approx.ftz.f32 e, e; add.f32 e, e, 1.0;
          div.approx.ftz.f32 x, x, e; mul.f32 r{1}, x, y;
      )",
                           type, half);
    }
    pairs += fmt::format("cvt.rn.{}x2.f32 d{}, r1, r0;\n", type, word);
  }
  return fmt::format(R"(
      .version 7.8
      .target sm_90
      .address_size 64
      .entry gate(.param .u64 d_start, .param .u64 gate_start, .param .u64 bytes) {{
        .reg .b16 x<2>, y<2>; .reg .b32 d<4>, g<4>, block, thread; .reg .f32 x, y, e, r<2>;
        .reg .u64 offset, end, d, g; .reg .pred past;
        mov.u32 block, %ctaid.x; mov.u32 thread, %tid.x;
        mul.wide.u32 offset, thread, 16; mad.wide.u32 offset, block, {}, offset;
        ld.param.u64 end, [bytes]; setp.ge.u64 past, offset, end; @past ret;
        ld.param.u64 d, [d_start]; add.u64 d, d, offset; ld.global.v4.b32 {{d0, d1, d2, d3}}, [d];
        ld.param.u64 g, [gate_start]; add.u64 g, g, offset; ld.global.v4.b32 {{g0, g1, g2, g3}}, [g];
        {}
        st.global.v4.b32 [d], {{d0, d1, d2, d3}};
      }})",
                     16 * block_threads, pairs);
}

}  // namespace

GatePass::GatePass(DType type) {
  detail::cuda::Handle module = nullptr;
  driver().load_module(&module, kernel_text(name_of(type)).c_str());
  driver().module_function(&function_, module, "gate");
}

void GatePass::run(void* d, const void* gate, std::int64_t count, void* stream) const {
  const std::int64_t bytes = 2 * count;
  std::array<const void*, 3> parameters{static_cast<const void*>(&d), static_cast<const void*>(&gate), &bytes};
  const detail::cuda::LaunchConfiguration configuration{
      .grid = {static_cast<unsigned>(bytes / 16 / block_threads + 1), 1, 1},
      .block = {block_threads, 1, 1},
      .shared_bytes = 0,
      .stream = stream,
      .attributes = nullptr,
      .attribute_count = 0};
  driver().launch(&configuration, function_, parameters.data(), nullptr);
}

}  // namespace gemmsmith::cli
