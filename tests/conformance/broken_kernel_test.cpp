// The conformance suite must notice a kernel that is broken on purpose.
#include <bit>

#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/planted_backend.hpp"

namespace gemmsmith::test {
namespace {

using detail::Arguments;
using detail::Geometry;
using detail::Kernel;
using testing::Contains;
using testing::HasSubstr;

std::vector<std::string> faults_of(const PlantedFamily::Run& run) {
  Conformance suite(plant({{.name = "broken", .run = run}}), Form{});
  suite.check_tile_edges();
  suite.check_scalars();
  return suite.faults();
}

float* d_of(const Arguments& arguments) { return reinterpret_cast<float*>(detail::address(arguments.d)); }

TEST(BrokenKernel, TheUnbrokenOnePasses) { EXPECT_THAT(faults_of(PlantedFamily{}.run), testing::IsEmpty()); }

TEST(BrokenKernel, DropsTheLastStepOfAnOddDepth) {
  const auto run = [](const Kernel& real, Geometry geometry, const Arguments& arguments) {
    geometry.k -= geometry.k % 2;
    real.run(geometry, arguments);
  };
  EXPECT_THAT(faults_of(run), Contains(HasSubstr("but should be from")));
}

TEST(BrokenKernel, SkipsTheRowAfterATile) {
  const auto run = [](const Kernel& real, Geometry geometry, const Arguments& arguments) {
    if (geometry.m == 9) geometry.m = 8;
    real.run(geometry, arguments);
  };
  EXPECT_THAT(faults_of(run), Contains(HasSubstr("D[8, 0]")));
}

TEST(BrokenKernel, WritesPastTheEndOfARow) {
  const auto run = [](const Kernel& real, const Geometry& geometry, const Arguments& arguments) {
    real.run(geometry, arguments);
    d_of(arguments)[geometry.n] = 0;
  };
  EXPECT_THAT(faults_of(run), Contains(HasSubstr("4 bytes outside D")));
}

TEST(BrokenKernel, ReadsCWhenBetaIsZero) {
  const auto run = [](const Kernel& real, const Geometry& geometry, Arguments arguments) {
    if (arguments.beta == 0.0) arguments.beta = 1e-30;
    real.run(geometry, arguments);
  };
  EXPECT_THAT(faults_of(run), Contains(HasSubstr("nan")));
}

TEST(BrokenKernel, LosesPrecisionThatSmallIntegersDoNotNeed) {
  const auto run = [](const Kernel& real, const Geometry& geometry, const Arguments& arguments) {
    real.run(geometry, arguments);
    for (float& value : std::span(d_of(arguments), static_cast<std::size_t>(geometry.n))) {
      value = std::bit_cast<float>(std::bit_cast<unsigned>(value) & ~0x1FFFU);
    }
  };
  EXPECT_THAT(faults_of(run), Contains(HasSubstr("but should be from")));
}

}  // namespace
}  // namespace gemmsmith::test
