#include "launcher/elf.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

namespace troupe::launcher {
namespace {

// Zeroed if the file is too short.
template <typename Record>
Record read_at(std::istream& file, std::uint64_t offset) {
  Record record{};
  file.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(&record), sizeof record);
  return file ? record : Record{};
}

}  // namespace

Linkage read_linkage(const std::string& program) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(program, missing)) return {};
  std::ifstream file(program, std::ios::binary);
  const auto header = read_at<ElfW(Ehdr)>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
    return {};

  std::vector<ElfW(Phdr)> segments(header.e_phnum);
  for (std::uint64_t offset = header.e_phoff; auto& segment : segments) {
    segment = read_at<ElfW(Phdr)>(file, std::exchange(offset, offset + sizeof segment));
  }
  const auto dynamic = std::ranges::find(segments, ElfW(Word){PT_DYNAMIC}, &ElfW(Phdr)::p_type);
  if (dynamic == segments.end()) return {};

  std::vector<std::uint64_t> name_offsets;
  std::uint64_t names_address = 0;
  bool has_rpath = false;
  bool has_runpath = false;
  for (std::uint64_t offset = dynamic->p_offset;; offset += sizeof(ElfW(Dyn))) {
    const auto entry = read_at<ElfW(Dyn)>(file, offset);
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag == DT_NEEDED) name_offsets.push_back(entry.d_un.d_val);
    if (entry.d_tag == DT_STRTAB) names_address = entry.d_un.d_ptr;
    has_rpath |= entry.d_tag == DT_RPATH;
    has_runpath |= entry.d_tag == DT_RUNPATH;
  }
  const auto holder = std::ranges::find_if(segments, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && names_address - segment.p_vaddr < segment.p_filesz;
  });
  if (holder == segments.end()) return {};

  Linkage linkage{.has_rpath = has_rpath && !has_runpath};
  for (const std::uint64_t name : name_offsets) {
    file.seekg(
        static_cast<std::streamoff>(names_address - holder->p_vaddr + holder->p_offset + name));
    std::getline(file, linkage.libraries.emplace_back(), '\0');
  }
  return linkage;
}

}  // namespace troupe::launcher
