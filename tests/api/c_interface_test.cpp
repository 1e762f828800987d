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
  operands.gate = reinterpret_cast<const gemmsmith_gate_operands*>(d.data());
  operands.size = offsetof(gemmsmith_operands, a_tensor_scale);
  EXPECT_EQ(gemmsmith_matmul(nullptr, &problem, &operands, nullptr), GEMMSMITH_SUCCESS);
}

gemmsmith_view view_of(void* data, std::int32_t type, std::int64_t rows, std::int64_t columns) {
  gemmsmith_view view{sizeof view, {data, 0}, rows, columns, {}, 0, {}};
  view.layout.type = type;
  view.layout.row_stride = columns;
  view.layout.column_stride = 1;
  return view;
}

TEST_F(CInterface, RunsALayerOfExperts) {
  std::array<std::int32_t, 2> experts{1, 0};
  std::array<std::array<std::int32_t, 2>, 3> routed{};
  auto& [ends, row_tokens, choice_rows] = routed;
  const gemmsmith_view choices = view_of(experts.data(), GEMMSMITH_S32, 2, 1);
  const gemmsmith_routes routes{sizeof routes, {ends.data(), 0}, {row_tokens.data(), 0}, {choice_rows.data(), 0}, {}};
  ASSERT_EQ(gemmsmith_route(nullptr, &choices, 2, &routes, nullptr), GEMMSMITH_SUCCESS);

  // Expert 0 keeps a row as it is and expert 1 reverses it. Every gate is the first element of the row.
  const std::array<float, 8> values{1, 0, 0, 1, 0, 1, 1, 0};
  const std::array<float, 8> gates{1, 0, 1, 0, 1, 0, 1, 0};
  const gemmsmith_gate gate{GEMMSMITH_OP_RELU, 0, nullptr, nullptr, 0.5};
  const gemmsmith_table on_host{0, 0, {}, 0, 0, 1};
  const double two = 2;
  problem.batch_rank = 1;
  problem.batch[0] = 2;
  problem.b.batch_strides[0] = 4;
  problem.grouping = GEMMSMITH_GROUPING_M;
  problem.a_stored_rows = &problem.m;
  problem.a_tensor_scale = &on_host;
  problem.gate = &gate;
  gemmsmith_gate_operands of_gates{};
  of_gates.size = sizeof of_gates;
  of_gates.b.data = gates.data();
  operands.b = values.data();
  operands.a_tensor_scale.value = &two;
  operands.group_ends.data = ends.data();
  operands.a_row_indices.data = row_tokens.data();
  operands.gate = &of_gates;
  ASSERT_EQ(gemmsmith_matmul(nullptr, &problem, &operands, nullptr), GEMMSMITH_SUCCESS) << gemmsmith_last_error();

  std::array<float, 4> tokens{};
  const std::array views{view_of(d.data(), GEMMSMITH_F32, 2, 2), view_of(choice_rows.data(), GEMMSMITH_S32, 2, 1),
                         view_of(tokens.data(), GEMMSMITH_F32, 2, 2)};
  ASSERT_EQ(gemmsmith_combine(nullptr, views.data(), &views[1], nullptr, &views[2], nullptr), GEMMSMITH_SUCCESS);
  EXPECT_THAT(tokens, ElementsAre(2 * 4.5, 2 * 2.5, 6 * 6.5, 6 * 8.5));
}

TEST_F(CInterface, QuantisesAMatrixAndItsTransposeToPowersOfTwo) {
  std::array<std::array<std::int8_t, 4>, 2> codes{};
  std::array<float, 2> scales{};
  const gemmsmith_view from = view_of(input.data(), GEMMSMITH_F32, 2, 2);
  std::array to{view_of(codes[0].data(), GEMMSMITH_S8, 2, 2), view_of(codes[1].data(), GEMMSMITH_S8, 2, 2)};
  ASSERT_EQ(gemmsmith_transpose_layout(&to[1].layout), GEMMSMITH_SUCCESS);
  const gemmsmith_table single{1, 1, {}, 1, 1, 0};
  const gemmsmith_quantized_copy first{sizeof first, to.data(), {&single, nullptr}, {scales.data(), 0}, {}, 1};
  const gemmsmith_quantized_copy second{sizeof second, &to[1], {&single, nullptr}, {&scales[1], 0}, {}, 1};
  ASSERT_EQ(gemmsmith_quantize_copies(nullptr, &from, &first, &second, nullptr), GEMMSMITH_SUCCESS);
  EXPECT_THAT(scales, testing::Each(0.0625F));
  EXPECT_THAT(codes, ElementsAre(ElementsAre(16, 32, 48, 64), ElementsAre(16, 48, 32, 64)));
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
