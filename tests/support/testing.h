#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace isobit::test {

// Whether `work` throws an Error whose message holds `part`.
::testing::AssertionResult fails_with(const std::function<void()>& work, std::string_view part);

// A public test file, under $ISOBIT_TEST_DATA or else ../shared/data. It may not exist.
std::filesystem::path data_path(std::string_view relative);

// A new folder that is removed with this object.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  // Writes a file, making the folders above it, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace isobit::test

#define EXPECT_FAILS(statement, part) \
  EXPECT_TRUE(::isobit::test::fails_with([&] { statement; }, part))
