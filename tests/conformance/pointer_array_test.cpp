// Batches given as arrays of pointers. The conformance suite checks their results on every kernel.
#include <array>

#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class PointerArrays : public testing::Test {
 protected:
  /// Two matrices of one element.
  static View view_of(std::array<void*, 2>& pointers) {
    return {static_cast<void*>(pointers.data()), 1, 1, {.batch_strides = {1}, .pointer_array = true}, {2}};
  }

  alignas(16) std::array<float, 6> values{2, 3, 5, 7, 0, 0};
  std::array<void*, 2> a{&values[1], values.data()};
  std::array<void*, 2> b{&values[2], &values[3]};
  std::array<void*, 2> d{&values[5], &values[4]};
};

TEST_F(PointerArrays, NeedNoMoreAlignmentThanOneElement) {
  matmul(view_of(a), view_of(b), view_of(d));
  EXPECT_THAT(values, ElementsAre(2, 3, 5, 7, 14, 15));
}

TEST_F(PointerArrays, BadOnesAreRefusedBeforeAnythingIsWritten) {
  View promising = view_of(b);
  promising.layout.alignment = 8;
  EXPECT_THAT(refusal_of([&] { matmul(view_of(a), promising, view_of(d)); }), HasSubstr("matrix 1 of B"));
  View repeating = view_of(d);
  repeating.layout.batch_strides = {};
  EXPECT_THAT(refusal_of([&] { matmul(view_of(a), view_of(b), repeating); }), HasSubstr("overlaps itself"));
  View over_array = view_of(a);
  over_array.layout.pointer_array = false;
  EXPECT_THAT(refusal_of([&] { matmul(view_of(a), view_of(b), over_array); }), HasSubstr("D overlaps A"));
  d[1] = nullptr;
  EXPECT_THAT(refusal_of([&] { matmul(view_of(a), view_of(b), view_of(d)); }), HasSubstr("matrix 1 of D"));
  EXPECT_THAT(values, ElementsAre(2, 3, 5, 7, 0, 0));
}

}  // namespace
}  // namespace gemmsmith::test
