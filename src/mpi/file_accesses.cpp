// MPI-IO's reads and writes: independent and collective, at an offset or at either file pointer.
#include "communicator/consensus.h"
#include "mpi/entry.h"
#include "mpi/file_arguments.h"
#include "mpi/status.h"

namespace troupe::mpi {
namespace {

using enum io::Direction;

enum class Pointer : std::uint8_t { none, individual, shared };
enum class Coordination : std::uint8_t { independently, collectively };
using enum Pointer;
using enum Coordination;

struct AccessStyle {
  io::Direction direction;
  Pointer pointer;
  Coordination coordination;
};

std::int64_t advance_pointer(io::File& file, AccessStyle style, std::int64_t units) {
  if (style.pointer == individual)
    return std::exchange(file.individual_pointer, checked_sum(file.individual_pointer, units));
  return style.coordination == independently ? file.advance_shared(units)
                                             : file.advance_shared_in_order(units);
}

Reference<UserFileAccess> start(Call& call, AccessStyle style, MPI_File handle, MPI_Offset offset,
                                const void* address, Count count, MPI_Datatype type) {
  UserFile& file = call.file(handle);
  if (style.coordination == collectively)
    call.begin_collective(file.open->members(), call.is_blocking());
  call.check_request();
  require_access(*file.open, style.direction);
  if (style.pointer != shared) refuse_sequential(*file.open);
  UserDatatype& byte = call.process.datatype(Element::byte);
  Reference<UserFileAccess> access;
  std::int64_t units = 0;
  const std::exception_ptr refusal = attempt([&] {
    const Buffer view = call.buffer(address, count, type);
    access = make<UserFileAccess>(file, Items{const_cast<void*>(address), to_count(count),
                                              view.size() == 0 ? byte : call.datatype(type), view});
    units = access->unit_count();
  });
  if (refusal && style.coordination == independently) std::rethrow_exception(refusal);
  // The other ranks make the collective call, so this one joins it with no data to share its error.
  if (refusal) access = make<UserFileAccess>(file, Items{nullptr, 0, byte, {}});
  if (style.pointer != none) offset = advance_pointer(*file.open, style, units);
  if (style.coordination == independently) {
    access->transfer_independently(style.direction, offset);
  } else {
    access->transfer_collectively(style.direction, offset, call.is_blocking(), refusal);
  }
  return access;
}

// The three forms differ in their last parameter.
void transfer(Call& call, AccessStyle style, MPI_File handle, MPI_Offset offset,
              const void* address, Count count, MPI_Datatype type, MPI_Status* status) {
  conclude(status, start(call, style, handle, offset, address, count, type)->outcome());
}

void transfer(Call& call, AccessStyle style, MPI_File handle, MPI_Offset offset,
              const void* address, Count count, MPI_Datatype type, MPI_Request* request) {
  call.file(handle);
  call.take_form(Form::nonblocking, request);
  call.launch(start(call, style, handle, offset, address, count, type));
}

// The first call of a split collective may do all of the work.
void transfer(Call& call, AccessStyle style, MPI_File handle, MPI_Offset offset,
              const void* address, Count count, MPI_Datatype type) {
  UserFile& file = call.file(handle);
  call.begin_collective(file.open->members(), true);
  if (file.split_outcome)
    fail(ErrorClass::io, "\"{}\" has a split collective under way; end that first",
         file.open->path());
  file.split_outcome = start(call, style, handle, offset, address, count, type)->outcome();
}

void end(Call& call, MPI_File handle, const void* /*address*/, MPI_Status* status) {
  UserFile& file = call.file(handle);
  if (!file.split_outcome)
    fail(ErrorClass::io, "\"{}\" has no split collective under way; begin one first",
         file.open->path());
  conclude(status, *std::exchange(file.split_outcome, std::nullopt));
}

template <io::Direction direction, Coordination coordination>
void at_offset(Call& call, auto... arguments) {
  transfer(call, {direction, none, coordination}, arguments...);
}

template <io::Direction direction, Pointer pointer, Coordination coordination>
void at_pointer(Call& call, MPI_File handle, auto... arguments) {
  transfer(call, {direction, pointer, coordination}, handle, 0, arguments...);
}

}  // namespace

#define TROUPE_TRANSFERS(verb)                                                                   \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_at, 6, at_offset<verb, independently>);               \
  TROUPE_ENTRY_AND_LARGE(MPI_File_i##verb##_at, 6, at_offset<verb, independently>);              \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_at_all, 6, at_offset<verb, collectively>);            \
  TROUPE_ENTRY_AND_LARGE(MPI_File_i##verb##_at_all, 6, at_offset<verb, collectively>);           \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_at_all_begin, 5, at_offset<verb, collectively>);      \
  TROUPE_ENTRY(MPI_File_##verb##_at_all_end, 3, end);                                            \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb, 5, at_pointer<verb, individual, independently>);       \
  TROUPE_ENTRY_AND_LARGE(MPI_File_i##verb, 5, at_pointer<verb, individual, independently>);      \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_all, 5, at_pointer<verb, individual, collectively>);  \
  TROUPE_ENTRY_AND_LARGE(MPI_File_i##verb##_all, 5, at_pointer<verb, individual, collectively>); \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_all_begin, 4,                                         \
                         at_pointer<verb, individual, collectively>);                            \
  TROUPE_ENTRY(MPI_File_##verb##_all_end, 3, end);                                               \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_shared, 5, at_pointer<verb, shared, independently>);  \
  TROUPE_ENTRY_AND_LARGE(MPI_File_i##verb##_shared, 5, at_pointer<verb, shared, independently>); \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_ordered, 5, at_pointer<verb, shared, collectively>);  \
  TROUPE_ENTRY_AND_LARGE(MPI_File_##verb##_ordered_begin, 4,                                     \
                         at_pointer<verb, shared, collectively>);                                \
  TROUPE_ENTRY(MPI_File_##verb##_ordered_end, 3, end)

TROUPE_TRANSFERS(read);
TROUPE_TRANSFERS(write);

}  // namespace troupe::mpi
