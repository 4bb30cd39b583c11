// Making, freeing and asking about reduction operations.
#include "mpi/entry.h"
#include "mpi/fortran.h"

namespace troupe::mpi {
namespace {

template <Language language = Language::c, typename Integer, typename TypeHandle>
void create_operation(Call& /*call*/, void (*function)(void*, void*, Integer*, TypeHandle*),
                      int commutes, MPI_Op* handle) {
  if (function == nullptr) fail(ErrorClass::argument, "the function is null, but must not be");
  MPI_Op& result = output(handle, "operation");
  const auto operation = make<UserOperation>();
  operation->is_commutative = commutes != 0;
  operation->function = [function](const std::byte* in, std::byte* in_out, std::size_t count,
                                   UserDatatype& type) {
    constexpr auto most = static_cast<std::size_t>(std::numeric_limits<Integer>::max());
    for (std::size_t done = 0; done < count; done += most) {
      auto length = static_cast<Integer>(std::min(count - done, most));
      const std::ptrdiff_t offset = static_cast<std::ptrdiff_t>(done) * type.extent();
      call_back_with<language>(type, [&](TypeHandle own) {
        function(displaced(in, offset), displaced(in_out, offset), &length, &own);
      });
    }
  };
  result = publish<MPI_Op>(*operation);
}

void free_operation(Call& call, MPI_Op* handle) {
  if (to_predefined_operation(output(handle, "operation")))
    fail(ErrorClass::operation,
         "the operation is predefined, but only those that the program made can be freed");
  call.process.handles.release(to_user_operation(*handle));
  *handle = MPI_OP_NULL;
}

void is_commutative(Call& /*call*/, MPI_Op operation, int* flag) {
  const bool is_one_sided = TROUPE_IS(operation, MPI_REPLACE) || TROUPE_IS(operation, MPI_NO_OP);
  output(flag, "flag") = !is_one_sided && (to_predefined_operation(operation) ||
                                           to_user_operation(operation).is_commutative);
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Op_create, 3, create_operation);
TROUPE_ENTRY(MPI_Op_free, 1, free_operation);
TROUPE_ENTRY(MPI_Op_commutative, 2, is_commutative);

#define TROUPE_FORTRAN_OPERATION(name, Integer)                                                   \
  extern "C" int troupe_fortran_##name(FortranFunction* function, int commutes, MPI_Op* handle) { \
    using Function = void(void*, void*, Integer*, int*);                                          \
    return enter("MPI_" #name, [&](Call& call) {                                                  \
      create_operation<Language::fortran>(call, reinterpret_cast<Function*>(function), commutes,  \
                                          handle);                                                \
    });                                                                                           \
  }                                                                                               \
  static_assert(true)
TROUPE_FORTRAN_OPERATION(Op_create, int);
TROUPE_FORTRAN_OPERATION(Op_create_c, MPI_Count);

}  // namespace troupe::mpi
