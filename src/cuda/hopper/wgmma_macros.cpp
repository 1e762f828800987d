#include "cuda/hopper/wgmma_macros.hpp"

#include "cuda/hopper/device/shape.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

std::string_view ptx_name(DType type) { return type == DType::f32 ? "tf32" : name_of(type); }

/// `text_of(index)` for each index below `count`, with commas between them.
template <class TextOf>
std::string list_of(int count, TextOf text_of) {
  std::string text;
  for (int index = 0; index < count; ++index) text += concat(index == 0 ? "" : ", ", text_of(index));
  return text;
}

/// The vector of so many operands of an asm statement.
std::string vector_of(int first, int count) {
  return concat("{", list_of(count, [&](int index) { return concat("%", first + index); }), "}");
}

class Instruction {
 public:
  explicit Instruction(const KernelSource& source) {
    const bool is_mixed_input = source.constant("main_loop") == mixed_input;
    const bool cuts = source.constant("main_loop") == cutting;
    const DType b_type = cuts ? DType::bf16 : static_cast<DType>(source.constant("b_type"));
    const DType a_type = is_mixed_input || cuts ? b_type : static_cast<DType>(source.constant("a_type"));
    has_integers_ = is_integer(b_type);
    depth_and_types_ =
        concat("k", 32 / bytes_of(b_type), has_integers_ ? ".s32." : ".f32.", ptx_name(a_type), ".", ptx_name(b_type));
    if (!has_integers_) tail_ = ", 1, 1";
    if (is_half(b_type) && !is_mixed_input) tail_ += concat(", ", 1 - source.constant("a_is_k_major"));
    if (is_half(b_type)) tail_ += concat(", ", 1 - source.constant("b_is_k_major"));
  }

  /// The accumulators are the operands from `first` on. `inputs` are A, B and whether to add.
  [[nodiscard]] std::string text(int columns, int first, const std::string& inputs) const {
    return concat("wgmma.mma_async.sync.aligned.m64n", columns, depth_and_types_, " ", vector_of(first, columns / 2),
                  ", ", inputs, tail_, ";");
  }

  [[nodiscard]] std::string accumulators(std::string_view first, int count) const {
    return list_of(count, [&](int index) {
      return concat(has_integers_ ? R"("+r")" : R"("+f")", "((accumulators)[(", first, ") + ", index, "])");
    });
  }

 private:
  bool has_integers_;
  std::string depth_and_types_;
  std::string tail_;
};

std::string define_single(const KernelSource& source, const Instruction& instruction) {
  const bool a_is_in_registers =
      source.constant("main_loop") == mixed_input || source.constant("main_loop") == transposing;
  const int columns = source.constant("wgmma_columns");
  const int count = columns / 2;
  const std::string a = a_is_in_registers ? vector_of(count + 2, 4) : concat("%", count + 2);
  return concat("#define WGMMA(accumulators, first, a, b, adds) asm volatile(\"",
                instruction.text(columns, 0, concat(a, ", %", count, ", %", count + 1)),
                "\" : ", instruction.accumulators("first", count), R"( : "l"(b), "n"(adds), )",
                a_is_in_registers ? R"("r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]))" : R"("l"(a))", ")\n");
}

/// The branch is inside one statement. Around several, the compiler would give each width registers of its own, which
/// spills, and takes twice as long. The wait follows the branch, so that the table and the code are fetched before the
/// first stage is full.
std::string define_group(const KernelSource& source, const Instruction& instruction) {
  constexpr int quarters = 4;
  const int least = source.constant("least_width");
  const int most = source.constant("tile_n");
  const int step = source.constant("width_step");
  const int choices = (most - least) / step + 1;
  const int row_blocks =
      source.constant("tile_m") / wgmma_rows / (source.constant("is_pingpong") != 0 ? 1 : source.constant("consumers"));
  // The operands are the accumulators, A's quarters of each block of rows, B's, the choice, the barrier and its parity.
  const int first_a = row_blocks * most / 2;
  const int first_b = first_a + row_blocks * quarters;
  const int first_other = first_b + quarters;
  std::string text = concat("{ .reg .pred is_full; widths: .branchtargets ",
                            list_of(choices, [](int choice) { return concat("width", choice); }), "; brx.idx.uni %",
                            first_other, ", widths;");
  for (int choice = 0; choice < choices; ++choice) {
    text += concat(" width", choice, ": mbarrier.try_wait.parity.shared::cta.b64 is_full, [%", first_other + 1, "], %",
                   first_other + 2, "; @!is_full bra width", choice, "; wgmma.fence.sync.aligned;");
    for (int index = 0; index < quarters * row_blocks; ++index) {
      const int block = index % row_blocks;
      const int quarter = index / row_blocks;
      text += instruction.text(least + choice * step, block * most / 2,
                               concat("%", first_a + block * quarters + quarter, ", %", first_b + quarter, ", 1"));
    }
    text += " wgmma.commit_group.sync.aligned; bra.uni issued;";
  }
  const auto descriptors = [](std::string_view name, int blocks) {
    return list_of(blocks * quarters, [&](int index) {
      return concat(R"("l"(()", name, ").at(", index / quarters, ", ", index % quarters, "))");
    });
  };
  return concat("#define WGMMA_GROUP(accumulators, a, b, choice, barrier, parity) asm volatile(\"", text,
                " issued: }\" : ", instruction.accumulators("0", first_a), " : ", descriptors("a", row_blocks), ", ",
                descriptors("b", 1), R"(, "r"(choice), "r"(barrier), "r"(parity) : "memory"))", "\n");
}

}  // namespace

std::string define_wgmma(const KernelSource& source) {
  const Instruction instruction(source);
  const bool narrows = source.constant("least_width") != source.constant("tile_n");
  return define_single(source, instruction) + (narrows ? define_group(source, instruction) : "");
}

}  // namespace gemmsmith::detail::cuda::hopper
