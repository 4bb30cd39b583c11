#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "base/system.h"

namespace troupe::testing {

// A temporary folder that holds these texts under these paths.
struct Files {
  explicit Files(const std::map<std::string, std::string>& texts) {
    for (const auto& [name, text] : texts) {
      std::filesystem::create_directories((root / name).parent_path());
      std::ofstream(root / name, std::ios::binary) << text;
    }
  }
  Files(const Files&) = delete;
  Files& operator=(const Files&) = delete;
  ~Files() {
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
  }

  std::filesystem::path root =
      std::filesystem::temp_directory_path() / std::to_string(random_number());
};

}  // namespace troupe::testing
