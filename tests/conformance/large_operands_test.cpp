// Offsets and matrices beyond 2^31 elements.
#include <cstring>

#include "oracle/device_fixture.hpp"
#include "support/environment.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using oracle::HostOperand;

constexpr std::int64_t int_range = std::int64_t{1} << 31;

/// An operand of two matrices, with one of its strides stretched. Only the pages that hold its lines are touched.
class Spread {
 public:
  Spread(const HostOperand& operand, bool stretches_batch)
      : layout(operand.layout()),
        close_(layout),
        by_rows_(layout.column_stride == 1),
        lines_(by_rows_ ? operand.rows() : operand.columns()),
        length_(by_rows_ ? operand.columns() : operand.rows()) {
    if (stretches_batch) {
      layout.batch_strides[0] = int_range + 64;
    } else {
      layout.batch_strides[0] = leading(close_);
      (by_rows_ ? layout.row_stride : layout.column_stride) = (int_range / (lines_ - 1) / 64 + 1) * 64;
    }
  }

  /// Calls `copy` with each line of `operand` and the line's offset in the spread one.
  template <class Copy>
  void for_each_line(HostOperand& operand, Copy copy) const {
    const auto offset = [&](const Layout& own, std::int64_t index) {
      return bytes(index / lines_ * own.batch_strides[0] + index % lines_ * leading(own));
    };
    for (std::int64_t index = 0; index < 2 * lines_; ++index)
      copy(operand.storage().subspan(operand.origin() + offset(close_, index), bytes(length_)), offset(layout, index));
  }

  Layout layout;

 private:
  [[nodiscard]] std::int64_t leading(const Layout& own) const { return by_rows_ ? own.row_stride : own.column_stride; }
  [[nodiscard]] std::size_t bytes(std::int64_t elements) const {
    return static_cast<std::size_t>(elements * bits_of(layout.type) / 8);
  }

  Layout close_;
  bool by_rows_;
  std::int64_t lines_;
  std::int64_t length_;
};

class LargeOperands : public OnEachDevice {
 protected:
  /// Empty if the device has too little memory.
  [[nodiscard]] Buffer allocate(std::int64_t bytes) const {
    try {
      Buffer buffer(device(), static_cast<std::size_t>(bytes));
      buffer.write(std::array<std::byte, 4>{});  // Some drivers allocate only now.
      return buffer;
    } catch (const Error& error) {
      if (error.status() != Status::out_of_memory) throw;
      return {device(), 0};
    }
  }

  void check_spread(const Problem& close, Layout Problem::* which, bool stretches_batch, Buffer& arena) {
    oracle::DeviceFixture fixture(device(), oracle::Inputs(close, 1.0, 1.0));
    const oracle::Inputs& inputs = fixture.inputs();
    HostOperand original = which == &Problem::a ? inputs.a : which == &Problem::b ? inputs.b : inputs.d;
    const Spread spread(original, stretches_batch);
    Problem problem = close;
    problem.*which = spread.layout;
    auto candidates = explain(device(), problem).candidates;
    std::erase_if(candidates, [&](const auto& one) {
      return is_emulated(device()) ? !one.kernel.starts_with("general") : one.tuning_only && !is_cpu();
    });
    ASSERT_FALSE(candidates.empty());
    for (const Plan& plan : oracle::plan_each(device(), problem, candidates)) {
      spread.for_each_line(original, [&](std::span<std::byte> line, std::size_t offset) { arena.write(line, offset); });
      fixture.reserve_workspace(plan.workspace_bytes());
      fixture.restore_d();
      Operands operands = fixture.operands();
      if (which == &Problem::d) {
        operands.d = arena.memory();
      } else {
        (which == &Problem::a ? operands.a : operands.b) = arena.memory();
      }
      plan.run(operands);
      HostOperand d = fixture.read_d();
      if (which == &Problem::d)
        spread.for_each_line(d, [&](std::span<std::byte> line, std::size_t offset) { arena.read(line, offset); });
      EXPECT_EQ(fixture.judge(d).fault, "") << plan.kernel() << ", with strides " << spread.layout.row_stride << ", "
                                            << spread.layout.column_stride << " and " << spread.layout.batch_strides[0];
    }
  }
};
RUN_ON_EACH_DEVICE(LargeOperands);

TEST_P(LargeOperands, TakeOffsetsBeyond32Bits) {
  std::vector<Form> forms{{.a = bf16, .orders = "rcr"}};
  if (!is_emulated(device())) forms.insert(forms.end(), {{.a = s8, .orders = "rcc"}, {}, {.orders = "ccr"}});
  for (const Form& form : forms) {
    Buffer arena = allocate((int_range + (1 << 20)) * bits_of(form.a) / 8);
    if (arena.bytes() == 0) GTEST_SKIP() << "the device has too little memory for " << form.name();
    for (Layout Problem::* const which : {&Problem::a, &Problem::b, &Problem::d}) {
      for (const bool stretches_batch : {false, true}) {
        for (const std::int64_t m : {3, 40}) check_spread(form.padded(m, 72, 48, {2}), which, stretches_batch, arena);
      }
    }
  }
}

/// The bf16 of 1, 2 and 4, in turn. Their period shares no factor with any extent or tile.
std::uint16_t pattern(std::int64_t index) { return static_cast<std::uint16_t>(0x3F80 + 0x80 * (index % 3)); }

TEST_P(LargeOperands, TakeMatricesBeyond32Bits) {
  if (device().kind() != Device::Kind::cuda && !detail::text_variable("GEMMSMITH_TEST_EXHAUSTIVE"))
    GTEST_SKIP() << "this fills up to 9 GB on this device; set GEMMSMITH_TEST_EXHAUSTIVE=1";
  constexpr std::int64_t piece = 3 << 20;
  std::vector<std::uint16_t> values(piece);
  // A long A, a large D, and more rows than an int counts. B picks A's first column, so D repeats it.
  for (const auto [m, n, k] :
       {std::array<std::int64_t, 3>{65600, 8, 32768}, {65600, 32768, 16}, {int_range + 5, 1, 1}}) {
    Buffer a = allocate(2 * m * k);
    const Buffer d = allocate(2 * m * n);
    if (a.bytes() == 0 || d.bytes() == 0) GTEST_SKIP() << "the device has too little memory";
    for (std::int64_t index = 0; index < piece; ++index) values[static_cast<std::size_t>(index)] = pattern(index);
    for (std::int64_t done = 0; done < m * k; done += piece) {
      a.write(std::as_bytes(std::span(values).first(static_cast<std::size_t>(std::min(piece, m * k - done)))),
              static_cast<std::size_t>(2 * done));
    }
    std::vector<std::uint16_t> picker(static_cast<std::size_t>(k * n));
    for (std::int64_t column = 0; column < n; ++column) picker[static_cast<std::size_t>(column * k)] = pattern(0);
    Buffer b(device(), 2 * picker.size());
    b.write(std::as_bytes(std::span(picker)));
    matmul(device(), Form{.a = bf16, .orders = "rcr"}.tight(m, n, k),
           {.a = a.memory(), .b = b.memory(), .d = d.memory()});
    // The start, and both sides of the 2^31st element if there is one.
    for (const std::int64_t start : {std::int64_t{0}, std::max<std::int64_t>(m * n - piece, 0)}) {
      const std::int64_t count = std::min(piece, m * n);
      d.read(std::as_writable_bytes(std::span(values).first(static_cast<std::size_t>(count))),
             static_cast<std::size_t>(2 * start));
      std::int64_t wrong = 0;
      for (std::int64_t index = 0; index < count; ++index)
        wrong += static_cast<int>(values[static_cast<std::size_t>(index)] != pattern((start + index) / n * k));
      EXPECT_EQ(wrong, 0) << m << "x" << n << "x" << k << ", from element " << start;
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
