// A family is asked about no task with a feature that it has not declared.
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"
#include "tests/harness/planted_backend.hpp"

namespace gemmsmith::test {
namespace {

TEST(Features, AFamilyThatKnowsNoTrianglesIsNeverGivenOne) {
  const Device device = plant({{.name = "unaware"}});
  Problem problem = Form{}.tight(8, 8, 8);
  EXPECT_EQ(explain(device, problem).kernel, "unaware-8x8");
  problem.d_triangle = Triangle::upper;
  EXPECT_THAT(refusal_of([&] { const Plan plan(device, problem); }, Status::unsupported),
              testing::HasSubstr("triangle"));
}

}  // namespace
}  // namespace gemmsmith::test
