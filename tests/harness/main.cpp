#include <fnmatch.h>
#include <gmock/gmock.h>

#include <iostream>
#include <sstream>

int main(int count, char** arguments) {
  testing::InitGoogleMock(&count, arguments);
  // A part of a filter that names no test is a check that has quietly stopped running.
  const std::string filter = GTEST_FLAG_GET(filter);
  std::istringstream patterns(filter.substr(0, filter.find('-')));
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (std::string pattern; std::getline(patterns, pattern, ':');) {
    bool matches = false;
    for (int suite = 0; suite < all.total_test_suite_count(); ++suite) {
      for (int index = 0; index < all.GetTestSuite(suite)->total_test_count(); ++index) {
        const testing::TestInfo& test = *all.GetTestSuite(suite)->GetTestInfo(index);
        matches |= fnmatch(pattern.c_str(), (std::string(test.test_suite_name()) + "." + test.name()).c_str(), 0) == 0;
      }
    }
    if (matches) continue;
    std::cerr << "no test matches " << pattern << '\n';
    return 1;
  }
  return RUN_ALL_TESTS();
}
