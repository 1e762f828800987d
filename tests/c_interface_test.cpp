#include "gemmsmith/gemmsmith.h"
#include "tests/support/fixtures.hpp"
#include "tests/support/tuning.hpp"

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
    operands.alpha = 1;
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
