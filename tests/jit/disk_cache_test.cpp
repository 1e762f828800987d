#include "jit/disk_cache.hpp"

#include <fstream>

#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

namespace fs = std::filesystem;
using detail::load_binary;
using detail::store_binary;

class DiskCache : public testing::Test {
 protected:
  void SetUp() override { set_cache_dir(folder().string()); }
  void TearDown() override { set_cache_dir(usual_); }
  [[nodiscard]] fs::path folder() const { return temporary_.path() / "cache"; }
  [[nodiscard]] fs::path only_entry() const { return fs::directory_iterator(folder())->path(); }

 private:
  std::string usual_ = cache_dir();
  TemporaryFolder temporary_;
};

TEST_F(DiskCache, ReturnsWhatWasStoredUnderTheSameKey) {
  const std::string binary("co\0de", 5);
  store_binary("key", binary);
  EXPECT_EQ(load_binary("key"), binary);
  EXPECT_EQ(load_binary("other"), std::nullopt);
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
}

TEST_F(DiskCache, ADamagedOrSharedEntryIsAMiss) {
  store_binary("key", "some code");
  fs::resize_file(only_entry(), fs::file_size(only_entry()) - 1);
  EXPECT_EQ(load_binary("key"), std::nullopt);
  store_binary("key", "some code");
  std::fstream(only_entry()).seekp(5).put('X');
  EXPECT_EQ(load_binary("key"), std::nullopt);
  store_binary("key", "some code");
  fs::permissions(only_entry(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(load_binary("key"), std::nullopt);
}

TEST_F(DiskCache, EvictsTheOldestBeyondItsLimitAndNothingForeign) {
  store_binary("old", "code");
  const fs::path old = only_entry();
  fs::resize_file(old, detail::max_disk_cache_bytes);
  fs::last_write_time(old, fs::file_time_type::clock::now() - std::chrono::hours(1));
  std::ofstream(folder() / "notes.txt") << "the user's";
  store_binary("new", "code");
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(folder() / "notes.txt"));
  EXPECT_EQ(load_binary("new"), "code");
}

TEST_F(DiskCache, AnUnusableFolderGivesOneWarning) {
  std::ofstream(folder()) << "a file";
  std::vector<std::string> lines;
  set_log_sink([&](int /*level*/, std::string_view line) { lines.emplace_back(line); });
  store_binary("first", "code");
  store_binary("second", "code");
  set_log_sink({});
  EXPECT_THAT(lines, testing::ElementsAre(testing::HasSubstr("GEMMSMITH_CACHE_DIR")));
}

}  // namespace
}  // namespace gemmsmith::test
