// Reading and patching the dynamic linker's tables of the libraries in this process.
#pragma once

#include <link.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace troupe {

// A view of the program, or of a shared library, as the dynamic loader has mapped it.
class LoadedLibrary {
 public:
  // A word, such as a GOT entry, in which the loader stores the address of a symbol.
  struct Relocation {
    const char* symbol;
    std::uintptr_t* word;
    std::uintptr_t addend;
    bool is_unresolved;  // It is lazy, and the function has yet to be called.

    std::uintptr_t target() const { return *word - addend; }
  };

  // The program is the first.
  static std::vector<LoadedLibrary> all();

  const char* path() const { return path_; }
  bool contains(std::uintptr_t address) const { return segment_at(address, PT_LOAD) != nullptr; }
  bool has_soname(std::string_view name) const { return has_name(DT_SONAME, name); }
  bool needs(std::string_view name) const { return has_name(DT_NEEDED, name); }

  // The relocations in writable segments whose symbols pass the test.
  std::vector<Relocation> relocations(
      const std::function<bool(std::string_view symbol)>& is_wanted) const;
  void rebind(const Relocation& relocation, std::uintptr_t target) const;

 private:
  explicit LoadedLibrary(const dl_phdr_info& info);

  const Elf64_Phdr* segment_at(std::uintptr_t address, Elf64_Word type) const;
  bool has_name(Elf64_Sxword tag, std::string_view name) const;
  // Of an entry in the dynamic section, or 0.
  std::uintptr_t value_of(Elf64_Sxword tag) const;
  template <typename Item>
  const Item* table_at(Elf64_Sxword tag) const;

  const char* path_;
  std::uintptr_t base_;
  std::span<const Elf64_Phdr> segments_;
  std::span<const Elf64_Dyn> dynamic_;
};

// The absolute path of libtroupe-core.so, from which the rest of the installation is found.
const std::filesystem::path& core_library_path();

}  // namespace troupe
