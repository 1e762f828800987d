#include "gemmsmith/gemmsmith.h"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/tuning.hpp"

namespace gemmsmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CInterface : public testing::Test {
 protected:
  CInterface() {
    problem.size = sizeof problem;
    problem.m = problem.n = problem.k = 2;
    problem.a.row_stride = problem.d.row_stride = problem.b.column_stride = 2;
    problem.a.column_stride = problem.d.column_stride = problem.b.row_stride = 1;
    operands.size = sizeof operands;
    operands.a = operands.b = input.data();
    operands.d = d.data();
  }

  std::array<float, 4> input{1, 2, 3, 4};
  std::array<float, 4> d{1, 1, 1, 1};
  gemmsmith_problem problem{};
  gemmsmith_operands operands{};
};

TEST_F(CInterface, MultipliesInOneCall) {
  operands.beta = 100;
  ASSERT_EQ(gemmsmith_matmul(nullptr, &problem, &operands, nullptr), GEMMSMITH_SUCCESS);
  EXPECT_THAT(d, ElementsAre(105, 111, 111, 125));
}

TEST_F(CInterface, ReadsNoFieldBeyondTheSizeThatAProgramWasBuiltWith) {
  problem.d_triangle = GEMMSMITH_TRIANGLE_LOWER;
  ASSERT_EQ(gemmsmith_matmul(nullptr, &problem, &operands, nullptr), GEMMSMITH_SUCCESS);
  EXPECT_THAT(d, ElementsAre(5, 1, 11, 25));
  problem.size = offsetof(gemmsmith_problem, d_triangle);
  ASSERT_EQ(gemmsmith_matmul(nullptr, &problem, &operands, nullptr), GEMMSMITH_SUCCESS);
  EXPECT_THAT(d, ElementsAre(5, 11, 11, 25));
}

TEST_F(CInterface, APlanOutlivesItsDeviceHandleAndTakesASmallerM) {
  gemmsmith_device* device = nullptr;
  gemmsmith_plan* plan = nullptr;
  ASSERT_EQ(gemmsmith_device_open("cpu", &device), GEMMSMITH_SUCCESS);
  ASSERT_EQ(gemmsmith_plan_create(device, &problem, nullptr, &plan), GEMMSMITH_SUCCESS);
  gemmsmith_device_close(device);
  const std::int64_t one = 1;
  operands.m = &one;
  EXPECT_EQ(gemmsmith_plan_run(plan, &operands), GEMMSMITH_SUCCESS);
  EXPECT_THAT(d, ElementsAre(5, 11, 1, 1));
  EXPECT_STRNE(gemmsmith_plan_kernel(plan), "");
  gemmsmith_plan_destroy(plan);
}

TEST_F(CInterface, TunesOnRequest) {
  const TuningScope scope;
  ASSERT_EQ(gemmsmith_set_tuning_file(scope.file("other.txt").c_str()), GEMMSMITH_SUCCESS);
  gemmsmith_options options{};
  options.size = sizeof options;
  options.tune = 1;
  ASSERT_EQ(gemmsmith_matmul(nullptr, &problem, &operands, &options), GEMMSMITH_SUCCESS);
  EXPECT_THAT(d, ElementsAre(5, 11, 11, 25));
  EXPECT_EQ(TuningScope::entries_of(scope.file("other.txt")).size(), 1U);
}

TEST_F(CInterface, TakesAnEpilogueOnQuantisedWeights) {
  gemmsmith_view from{.size = sizeof from,
                      .memory = {input.data(), 0},
                      .rows = 2,
                      .columns = 2,
                      .layout = problem.b,
                      .batch_rank = 0,
                      .batch{}};
  problem.b.type = GEMMSMITH_S8;
  gemmsmith_layout unused{};
  ASSERT_EQ(gemmsmith_best_layouts(nullptr, &problem, 1, &unused, &problem.b), GEMMSMITH_SUCCESS);
  gemmsmith_view to = from;
  to.layout = problem.b;
  std::size_t bytes = 0;
  ASSERT_EQ(gemmsmith_storage_bytes(&to, &bytes), GEMMSMITH_SUCCESS);
  std::vector<std::int8_t> weights(bytes);
  to.memory.data = weights.data();
  gemmsmith_table single{1, 1, {}, 1, 1, 0};
  single.layout.type = GEMMSMITH_E8M0;
  std::uint8_t scale = 0;
  problem.b_quantization.scale = &single;
  ASSERT_EQ(gemmsmith_quantize(nullptr, &from, &to, problem.b_quantization, {&scale, 0}, {}, nullptr),
            GEMMSMITH_SUCCESS);

  const gemmsmith_table on_host{0, 0, {}, 0, 0, 1};
  const double limit = 20;
  const std::array steps{gemmsmith_post_op{GEMMSMITH_OP_CLIP, nullptr, &limit, nullptr, nullptr},
                         gemmsmith_post_op{GEMMSMITH_OP_SUB, nullptr, nullptr, &on_host, nullptr}};
  const gemmsmith_table_data subtrahend{nullptr, 0, &limit};
  float amax = 0;
  problem.post_ops = steps.data();
  problem.post_op_count = steps.size();
  problem.amax = 1;
  operands.b = weights.data();
  operands.b_scale.data = &scale;
  operands.post_op_inputs = &subtrahend;
  operands.post_op_input_count = 1;
  operands.amax.data = &amax;
  ASSERT_EQ(gemmsmith_matmul(nullptr, &problem, &operands, nullptr), GEMMSMITH_SUCCESS) << gemmsmith_last_error();
  EXPECT_THAT(d, ElementsAre(-15, -9, -9, 0));
  EXPECT_EQ(amax, 15);
}

TEST_F(CInterface, BadInputGivesAStatusAndAMessage) {
  const auto message = [&](const gemmsmith_problem* described) -> std::string {
    return gemmsmith_matmul(nullptr, described, &operands, nullptr) == GEMMSMITH_INVALID_ARGUMENT
               ? gemmsmith_last_error()
               : "";
  };
  EXPECT_THAT(message(nullptr), HasSubstr("null"));
  problem.k = -1;
  EXPECT_THAT(message(&problem), HasSubstr("k is -1"));
  problem.k = 2;
  problem.a.type = 256;
  EXPECT_THAT(message(&problem), HasSubstr("256"));
  problem.size = 0;
  EXPECT_THAT(message(&problem), HasSubstr("size"));
  EXPECT_THAT(d, ElementsAre(1, 1, 1, 1));
}

}  // namespace
}  // namespace gemmsmith::test
