// Packing and unpacking, natively and as external32.
#include "data/external32.h"
#include "mpi/entry.h"

namespace troupe::mpi {
namespace {

// The `bytes` at `*position` of a packed buffer. Advances the position past them.
template <typename Integer>
Buffer take(Call& call, const void* packed, Count size, Integer* position, std::size_t bytes) {
  Integer& at = output(position, "position");
  if (at < 0 || at > size)
    fail(ErrorClass::argument, "the position is {}, but must be from 0 to {}", at, size);
  if (bytes > static_cast<std::size_t>(size - at)) {
    fail(ErrorClass::truncate,
         "the data has {} bytes, but the packed buffer has {} after position {}", bytes, size - at,
         at);
  }
  if (packed == nullptr && bytes > 0)
    fail(ErrorClass::buffer, "the packed buffer is null, but must hold {} bytes", size);
  return call.locate(
      {displaced(packed, std::exchange(at, at + static_cast<Integer>(bytes))), bytes});
}

void pack(Call& call, const void* data, Count count, MPI_Datatype type, void* packed, Count size,
          auto* position, MPI_Comm comm) {
  call.communicator(comm);
  const Buffer items = call.buffer(data, count, type);
  copy(items, take(call, packed, size, position, items.size()));
}

void unpack(Call& call, const void* packed, Count size, auto* position, void* data, Count count,
            MPI_Datatype type, MPI_Comm comm) {
  call.communicator(comm);
  const Buffer items = call.buffer(data, count, type);
  copy(take(call, packed, size, position, items.size()), items);
}

template <typename Integer>
void packed_size(Call& call, Count count, MPI_Datatype type, MPI_Comm comm, Integer* size) {
  call.communicator(comm);
  const Count bytes = checked_product(static_cast<Count>(to_count(count)),
                                      static_cast<Count>(to_datatype(type).size()));
  output(size, "size") = or_undefined<Integer>(static_cast<std::size_t>(bytes));
}

std::size_t external_bytes(const char* representation, Count count, MPI_Datatype type) {
  if (to_text(representation, "representation") != "external32") {
    fail(ErrorClass::unsupported_representation,
         R"(the representation is "{}", but must be "external32")", representation);
  }
  return external32_size(to_datatype(type), to_count(count));
}

void pack_external(Call& call, const char* representation, const void* data, Count count,
                   MPI_Datatype type, void* packed, Count size, Count* position) {
  const Buffer items = call.buffer(data, count, type);
  const Buffer room =
      take(call, packed, size, position, external_bytes(representation, count, type));
  std::vector<std::byte> external(room.size());
  to_external32(to_datatype(type), to_count(count), items, external);
  room.write(0, external);
}

void unpack_external(Call& call, const char* representation, const void* packed, Count size,
                     Count* position, void* data, Count count, MPI_Datatype type) {
  const Buffer items = call.buffer(data, count, type);
  const Buffer stored =
      take(call, packed, size, position, external_bytes(representation, count, type));
  std::vector<std::byte> external(stored.size());
  stored.read(0, external);
  from_external32(to_datatype(type), to_count(count), external, items);
}

void external_size(Call& /*call*/, const char* representation, Count count, MPI_Datatype type,
                   Count* size) {
  output(size, "size") = static_cast<Count>(external_bytes(representation, count, type));
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Pack, 7, pack);
TROUPE_ENTRY_AND_LARGE(MPI_Unpack, 7, unpack);
TROUPE_ENTRY_AND_LARGE(MPI_Pack_size, 4, packed_size);
TROUPE_ENTRY_AND_LARGE(MPI_Pack_external, 7, pack_external);
TROUPE_ENTRY_AND_LARGE(MPI_Unpack_external, 7, unpack_external);
TROUPE_ENTRY_AND_LARGE(MPI_Pack_external_size, 4, external_size);

}  // namespace troupe::mpi
