#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <thread>

#include "support/testing.h"
#include "weights/cache_folder.h"

namespace isobit::test {
namespace {

namespace fs = std::filesystem;

TEST(CacheIndex, HoldsAnyTextAndNoticesAnyChangedByte) {
  std::mt19937 random(1);
  const auto text = [&] {
    constexpr std::string_view kAwkward("\"\\\n \0aend source", 16);
    std::string made(random() % 12, ' ');
    for (char& each : made) each = kAwkward[random() % kAwkward.size()];
    return made;
  };
  for (int attempt = 0; attempt < 2000; ++attempt) {
    CacheIndex index = {text(), {}, text(), random()};
    while (random() % 2 == 0) index.sources.push_back({text(), text()});
    std::string saved = index.text();
    ASSERT_TRUE(CacheIndex::parse(saved) == index);
    ASSERT_FALSE(CacheIndex::parse(saved.substr(0, random() % saved.size())));
    saved[random() % saved.size()] ^= 1 << random() % 8;
    ASSERT_FALSE(CacheIndex::parse(saved));
  }
}

class Cache : public ::testing::Test {
 protected:
  CacheFolder folder(uint64_t most_bytes = 1000) const { return CacheFolder({path_, most_bytes}); }

  // File times advance in ticks.
  static void let_time_pass() { std::this_thread::sleep_for(std::chrono::milliseconds(25)); }

  void store(const std::string& key, uint64_t most_bytes = 1000) {
    folder(most_bytes).store({key, {{source_, MappedFile(source_).state().text()}}}, data_);
    let_time_pass();
  }

  bool holds(const std::string& key) const {
    const auto found = folder().find(key);
    let_time_pass();
    return found != nullptr && std::ranges::equal(found->bytes(), data_);
  }

  fs::path only(const char* extension) const {
    for (const auto& file : fs::directory_iterator(path_)) {
      if (file.path().extension() == extension) return file;
    }
    return {};
  }

  TempDir temp_;
  fs::path path_ = temp_.path() / "cache";
  fs::path source_ = temp_.write("model", "weights");
  std::vector<uint8_t> data_ = std::vector<uint8_t>(100, 7);
};

TEST_F(Cache, DamageIsAMissAndACopyIsNot) {
  const std::function<void()> damages[] = {
      [&] { fs::resize_file(only(".data"), 99); },
      [&] { std::fstream(only(".data")).put('x'); },
      [&] { fs::remove(only(".data")); },
      [&] { fs::resize_file(only(".index"), 40); },
  };
  for (const auto& damage : damages) {
    store("a");
    ASSERT_TRUE(holds("a"));
    EXPECT_FALSE(holds("b"));
    damage();
    EXPECT_EQ(folder().find("a"), nullptr);
  }
  store("a");
  fs::copy(path_, temp_.path() / "moved");
  path_ = temp_.path() / "moved";
  EXPECT_TRUE(holds("a"));
}

TEST_F(Cache, TheCapEvictsWhatWasUsedLongestAgo) {
  store("a", 250);
  store("b", 250);
  EXPECT_TRUE(holds("a"));
  store("c", 250);
  EXPECT_FALSE(holds("b"));
  EXPECT_TRUE(holds("a") && holds("c"));
  EXPECT_FAILS(store("d", 99), "the cap is");
  EXPECT_TRUE(holds("a"));
}

TEST_F(Cache, SweepingSparesLiveWritersAndOtherPeoplesFiles) {
  store("a");
  const fs::path dead = temp_.write("cache/0123456789abcdef.partial", "x");
  const fs::path live = temp_.write("cache/fedcba9876543210.partial", "x");
  const fs::path foreign = temp_.write("cache/notes.data", "x");
  const int writer = open(live.c_str(), O_RDONLY);
  ASSERT_EQ(flock(writer, LOCK_EX), 0);
  folder().sweep();
  EXPECT_TRUE(holds("a") && !exists(dead));
  temp_.write("model", "replaced");
  folder().sweep();
  EXPECT_EQ(only(".index"), "");
  EXPECT_TRUE(exists(live) && exists(foreign));
  close(writer);
}

}  // namespace
}  // namespace isobit::test
