// Bad input gets an error that names the cause, and D is untouched.
#include <limits>
#include <vector>

#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"
#include "tests/harness/planted_backend.hpp"

namespace gemmsmith::test {
namespace {

using testing::HasSubstr;

/// A is 4x6, B is 6x5 and D is 4x5, all in one buffer that no call may change.
class BadInput : public OnEachDevice {
 protected:
  void SetUp() override {
    OnEachDevice::SetUp();
    if (IsSkipped()) return;
    buffer_ = Buffer(device(), sizeof(float) * contents_.size());
    buffer_.write(std::as_bytes(std::span(contents_)));
    a = view_at(0, 4, 6);
    b = view_at(64, 6, 5);
    d = view_at(128, 4, 5);
  }

  void TearDown() override {
    if (IsSkipped()) return;
    std::vector<float> after(contents_.size());
    buffer_.read(std::as_writable_bytes(std::span(after)));
    EXPECT_EQ(after, contents_);
  }

  [[nodiscard]] Memory at(std::size_t element) const { return buffer_.memory(element * sizeof(float)); }
  [[nodiscard]] View view_at(std::size_t element, std::int64_t rows, std::int64_t columns) const {
    return {at(element), rows, columns, Layout::row_major(DType::f32, columns)};
  }

  std::string refusal(MatmulOptions options = {}) {
    options.device = device();
    return refusal_of([&] { matmul(a, b, d, options); });
  }

  View a;
  View b;
  View d;

 private:
  std::vector<float> contents_ = std::vector<float>(256, 3);
  Buffer buffer_{Device::cpu(), 0};
};
RUN_ON_EACH_DEVICE(BadInput);

TEST_P(BadInput, MismatchedShapes) {
  EXPECT_THAT(refusal({.beta = 1.0, .c = a}), HasSubstr("C is 4x6 but D is 4x5"));
  a.batch = 2;
  EXPECT_THAT(refusal(), HasSubstr("has extent 2 in A but 1 in D"));
  d.rows = 3;
  EXPECT_THAT(refusal(), HasSubstr("D is 3x5 but A times B is 4x5"));
  b.rows = 7;
  EXPECT_THAT(refusal(), HasSubstr("A is 4x6 but B is 7x5"));
}

TEST_P(BadInput, NegativeAndOverflowingSizes) {
  a.rows = d.rows = -4;
  EXPECT_THAT(refusal(), HasSubstr("m is -4"));
  a.rows = d.rows = std::numeric_limits<std::int64_t>::max();
  EXPECT_THAT(refusal(), HasSubstr("overflows"));
  a.rows = d.rows = 4;
  b.layout.row_stride = std::numeric_limits<std::int64_t>::min();
  EXPECT_THAT(refusal(), testing::AllOf(HasSubstr("B (6x5"), HasSubstr("overflows")));
}

TEST_P(BadInput, NullPointers) {
  EXPECT_THAT(refusal({.beta = 1.0, .c = row_major(static_cast<float*>(nullptr), 4, 5)}),
              HasSubstr("C is a null pointer"));
  b.data = {};
  EXPECT_THAT(refusal(), HasSubstr("B is a null pointer"));
  d.data = {};
  EXPECT_THAT(refusal(), HasSubstr("D is a null pointer"));
}

TEST_P(BadInput, Overlaps) {
  EXPECT_THAT(refusal({.beta = 1.0, .c = view_at(129, 4, 5)}), HasSubstr("D overlaps C"));
  d.data = at(23);
  EXPECT_THAT(refusal(), HasSubstr("D overlaps A"));
  d.data = at(45);
  EXPECT_THAT(refusal(), HasSubstr("D overlaps B"));
  d = view_at(128, 4, 5);
  d.layout.row_stride = 4;
  EXPECT_THAT(refusal(), HasSubstr("overlaps itself"));
}

TEST_P(BadInput, TypesAndScalars) {
  EXPECT_THAT(refusal({.alpha = Scalar(1, 1)}), HasSubstr("the operands are real"));
  d.data.offset += 2;
  EXPECT_THAT(refusal(), HasSubstr("f32 elements must be aligned to 4 bytes"));
  b.layout.type = DType::c64;
  EXPECT_THAT(refusal(), HasSubstr("either all are complex or none is"));
}

TEST_P(BadInput, BrokenPromises) {
  Problem problem = Form{}.tight(4, 5, 6);
  problem.a.alignment = 16;
  const Plan plan(device(), problem, {.limits = {.workspace_bytes = 0}});
  EXPECT_THAT(refusal_of([&] { plan.run({.a = at(1), .b = b.data, .d = d.data}); }),
              HasSubstr("promised an alignment of 16"));
  EXPECT_THAT(refusal_of([&] { plan.run({.a = a.data, .b = b.data, .d = d.data, .m = 5}); }),
              HasSubstr("the plan takes 0 to 4"));
  EXPECT_THAT(refusal_of([&] { Plan(device(), problem, {.kernel = "none"}); }, Status::unsupported),
              HasSubstr("'none' is no candidate"));
}

TEST(BadWorkspace, IsRefused) {
  const Plan plan(plant({{.name = "needy", .workspace_bytes = 64}}), Form{}.tight(1, 1, 1));
  alignas(16) std::array<float, 64> memory{1, 2, 3};
  const auto run_with = [&](Workspace workspace) {
    return refusal_of(
        [&] { plan.run({.a = memory.data(), .b = &memory[1], .d = &memory[2], .workspace = workspace}); });
  };
  EXPECT_THAT(run_with({}), HasSubstr("has 0 bytes, but the plan needs 64"));
  EXPECT_THAT(run_with({&memory[16], 63}), HasSubstr("has 63 bytes"));
  EXPECT_THAT(run_with({&memory[17], 64}), HasSubstr("aligned to 16"));
  EXPECT_THAT(run_with({memory.data(), 64}), HasSubstr("the workspace overlaps A"));
  EXPECT_EQ(memory[2], 3);
  EXPECT_EQ(run_with({&memory[16], 64}), "(no error)");
  EXPECT_EQ(memory[2], 2);
}

TEST(BadDevice, IsRefused) {
  EXPECT_THAT(refusal_of([] { Device::open("gpu"); }), HasSubstr("'gpu' names no device"));
  EXPECT_THAT(refusal_of([] { Device::open("cuda:4096"); }, Status::unavailable), HasSubstr("driver"));
}

}  // namespace
}  // namespace gemmsmith::test
