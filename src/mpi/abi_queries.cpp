// What a program can ask about the ABI. Fortran's types and truth values are fixed, as gfortran's.
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

void abi_version(Call& /*call*/, int* major, int* minor) {
  output(major, "version") = MPI_ABI_VERSION;
  output(minor, "subversion") = MPI_ABI_SUBVERSION;
}

void describe_c(Call& /*call*/, MPI_Info* handle) {
  const Hints sizes{{{"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
                     {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
                     {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}}};
  output(handle, "info object") = publish(sizes);
}

void describe_fortran(Call& /*call*/, MPI_Info* handle) {
  Hints facts;
  const auto key_for = [](Element element, std::string_view suffix) {
    std::string key(facts_of(element).name);
    for (char& letter : key) letter = static_cast<char>(std::tolower(letter));
    return key.append(suffix);
  };
  using enum Element;
  for (const Element element : {logical, integer, real, double_precision}) {
    facts.set(key_for(element, "_size"), std::to_string(facts_of(element).bytes));
  }
  for (const Element element : {logical1, logical2, logical4, logical8, logical16, integer1,
                                integer2, integer4, integer8, integer16, real2, real4, real8,
                                real16, complex4, complex8, complex16, complex32, double_complex}) {
    facts.set(key_for(element, "_supported"), "true");
  }
  output(handle, "info object") =
      Abi::has_fixed_fortran_types ? publish(std::move(facts)) : MPI_INFO_NULL;
}

void fortran_booleans(Call& /*call*/, int bytes, void* true_value, void* false_value, int* is_set) {
  if (bytes < 1 || bytes > 16 || (bytes & (bytes - 1)) != 0) {
    fail(ErrorClass::argument, "the size is {}, but must be 1, 2, 4, 8 or 16", bytes);
  }
  for (void* value : {true_value, false_value})
    std::fill_n(&output(static_cast<char*>(value), "value"), bytes, 0);
  *static_cast<char*>(true_value) = 1;
  output(is_set, "flag") = 1;
}

void refuse_change(Call& /*call*/, auto... /*arguments*/) {
  fail(ErrorClass::abi, "Fortran's types and truth values are set already, and cannot be changed");
}

}  // namespace

TROUPE_THREAD_SAFE_ENTRY(MPI_Abi_get_version, 2, abi_version);
TROUPE_THREAD_SAFE_ENTRY(MPI_Abi_get_info, 1, describe_c);
TROUPE_THREAD_SAFE_ENTRY(MPI_Abi_get_fortran_info, 1, describe_fortran);
TROUPE_THREAD_SAFE_ENTRY(MPI_Abi_get_fortran_booleans, 4, fortran_booleans);
TROUPE_THREAD_SAFE_ENTRY(MPI_Abi_set_fortran_info, 1, refuse_change);
TROUPE_THREAD_SAFE_ENTRY(MPI_Abi_set_fortran_booleans, 3, refuse_change);

}  // namespace troupe::mpi
