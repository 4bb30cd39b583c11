#include "transport/ucx/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <span>

#include "base/error.h"

namespace troupe::ucx {
namespace {

// The loader makes a library's table of imports read-only once it has filled it in.
bool is_protected(const Dl_info& library, const link_map& map, Elf64_Addr page,
                  std::size_t page_size) {
  const auto* header = static_cast<const Elf64_Ehdr*>(library.dli_fbase);
  const auto* segments =
      reinterpret_cast<const Elf64_Phdr*>(reinterpret_cast<Elf64_Addr>(header) + header->e_phoff);
  for (const Elf64_Phdr& segment : std::span(segments, header->e_phnum)) {
    const Elf64_Addr start = map.l_addr + segment.p_vaddr;
    const Elf64_Addr page_end = page + page_size;
    if (segment.p_type == PT_GNU_RELRO)
      return start < page_end && page_end <= start + segment.p_memsz;
  }
  return false;
}

}  // namespace

bool replace_import(const void* inside, std::string_view name, void* replacement) {
  Dl_info library{};
  link_map* map = nullptr;
  if (dladdr1(inside, &library, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) return false;
  std::map<Elf64_Sxword, Elf64_Xword> dynamic;
  for (const Elf64_Dyn* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry)
    dynamic[entry->d_tag] = entry->d_un.d_val;
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(dynamic[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(dynamic[DT_STRTAB]);
  const auto page_size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

  bool is_found = false;
  // Which of the two tables has it depends on whether the library was built with -fno-plt.
  for (const auto& [table, size] :
       {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& relocation :
         std::span(reinterpret_cast<const Elf64_Rela*>(dynamic[table]),
                   dynamic[size] / sizeof(Elf64_Rela))) {
      if (names + symbols[ELF64_R_SYM(relocation.r_info)].st_name != name) continue;
      const Elf64_Addr slot = map->l_addr + relocation.r_offset;
      const Elf64_Addr page = slot - slot % page_size;
      check_system_call(mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ | PROT_WRITE),
                        "take over UCX's TCP connections");
      *reinterpret_cast<void**>(slot) = replacement;
      if (is_protected(library, *map, page, page_size))
        mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ);
      is_found = true;
    }
  }
  return is_found;
}

}  // namespace troupe::ucx
