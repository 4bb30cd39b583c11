#include "base/loaded_library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace troupe {

LoadedLibrary::LoadedLibrary(const dl_phdr_info& info)
    : path_(info.dlpi_name), base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {
  const auto dynamic = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (dynamic == segments_.end()) return;
  const auto* entries = reinterpret_cast<const Elf64_Dyn*>(base_ + dynamic->p_vaddr);
  std::size_t count = 0;
  while (entries[count].d_tag != DT_NULL) ++count;
  dynamic_ = {entries, count};
}

// The callback does not allocate: the C library could not pass on an exception without memory.
std::vector<LoadedLibrary> LoadedLibrary::all() {
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* argument) {
    auto& found = *static_cast<std::vector<LoadedLibrary>*>(argument);
    if (found.size() == found.capacity()) return 1;
    found.push_back(LoadedLibrary(*info));
    return 0;
  };
  for (std::size_t room = 256;; room *= 4) {
    std::vector<LoadedLibrary> libraries;
    libraries.reserve(room);
    if (dl_iterate_phdr(add, &libraries) == 0) return libraries;
  }
}

const Elf64_Phdr* LoadedLibrary::segment_at(std::uintptr_t address, Elf64_Word type) const {
  const auto found = std::ranges::find_if(segments_, [&](const Elf64_Phdr& segment) {
    return segment.p_type == type && address - base_ - segment.p_vaddr < segment.p_memsz;
  });
  return found == segments_.end() ? nullptr : &*found;
}

std::uintptr_t LoadedLibrary::value_of(Elf64_Sxword tag) const {
  const auto entry = std::ranges::find(dynamic_, tag, &Elf64_Dyn::d_tag);
  return entry == dynamic_.end() ? 0 : entry->d_un.d_val;
}

template <typename Item>
const Item* LoadedLibrary::table_at(Elf64_Sxword tag) const {
  // The loader adds the base itself, unless the dynamic section is read-only.
  const std::uintptr_t address = value_of(tag);
  return reinterpret_cast<const Item*>(address < base_ ? base_ + address : address);
}

bool LoadedLibrary::has_name(Elf64_Sxword tag, std::string_view name) const {
  const char* strings = table_at<char>(DT_STRTAB);
  return std::ranges::any_of(dynamic_, [&](const Elf64_Dyn& entry) {
    return entry.d_tag == tag && name == strings + entry.d_un.d_val;
  });
}

std::vector<LoadedLibrary::Relocation> LoadedLibrary::relocations(
    const std::function<bool(std::string_view symbol)>& is_wanted) const {
  const auto* symbols = table_at<Elf64_Sym>(DT_SYMTAB);
  const char* strings = table_at<char>(DT_STRTAB);
  std::vector<Relocation> found;
  for (const auto& [table, bytes] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}}) {
    for (const Elf64_Rela& entry :
         std::span(table_at<Elf64_Rela>(table), value_of(bytes) / sizeof(Elf64_Rela))) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(entry.r_info)];
      if (symbol.st_name == 0 || !is_wanted(strings + symbol.st_name)) continue;
      const Elf64_Phdr* segment = segment_at(base_ + entry.r_offset, PT_LOAD);
      if (segment == nullptr || (segment->p_flags & PF_W) == 0) continue;
      auto* word = reinterpret_cast<std::uintptr_t*>(base_ + entry.r_offset);
      found.push_back({strings + symbol.st_name, word, static_cast<std::uintptr_t>(entry.r_addend),
                       table == DT_JMPREL && symbol.st_shndx == SHN_UNDEF && contains(*word)});
    }
  }
  return found;
}

void LoadedLibrary::rebind(const Relocation& relocation, std::uintptr_t target) const {
  if (relocation.target() == target) return;
  const auto address = reinterpret_cast<std::uintptr_t>(relocation.word);
  const auto page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::uintptr_t page = address & -page_bytes;
  // The loader has made this segment read-only, apart from a last page that it does not fill.
  const Elf64_Phdr* relro = segment_at(address, PT_GNU_RELRO);
  const bool is_protected = relro && page + page_bytes <= base_ + relro->p_vaddr + relro->p_memsz;
  if (is_protected) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE);
  *relocation.word = target + relocation.addend;
  if (is_protected) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
}

const std::filesystem::path& core_library_path() {
  static const std::filesystem::path path = [] {
    Dl_info core{};
    dladdr(&path, &core);
    std::error_code unknown;
    return std::filesystem::absolute(core.dli_fname, unknown);
  }();
  return path;
}

// The loader may have a relative path, which holds only until the working directory changes.
[[gnu::constructor]] static void find_core_library() { core_library_path(); }

}  // namespace troupe
