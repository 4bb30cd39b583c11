// Reading and writing statuses.
#include "mpi/entry.h"
#include "mpi/status.h"

namespace troupe::mpi {
namespace {

template <typename Status>
Status& to_status(Status* status) {
  if (status == MPI_STATUS_IGNORE)
    fail(ErrorClass::argument, "the status is MPI_STATUS_IGNORE, but must be a real one");
  return output(status, "status");
}

template <typename Integer>
void get_count(Call& /*call*/, const MPI_Status* status, MPI_Datatype type, Integer* count) {
  const std::size_t item_bytes = to_datatype(type).size();
  const std::size_t bytes = Abi::bytes_in(to_status(status));
  Integer& result = output(count, "count");
  if (item_bytes == 0) {
    result = bytes == 0 ? 0 : MPI_UNDEFINED;
  } else {
    result = bytes % item_bytes == 0 ? or_undefined<Integer>(bytes / item_bytes) : MPI_UNDEFINED;
  }
}

template <typename Integer>
void get_elements(Call& /*call*/, const MPI_Status* status, MPI_Datatype type, Integer* count) {
  const std::optional<std::size_t> scalars =
      to_datatype(type).scalars_in(Abi::bytes_in(to_status(status)));
  output(count, "count") = scalars ? or_undefined<Integer>(*scalars) : MPI_UNDEFINED;
}

void set_elements(Call& /*call*/, MPI_Status* status, MPI_Datatype type, Count count) {
  MPI_Status& fields = to_status(status);
  Abi::set_hidden_fields(fields, to_datatype(type).bytes_in(to_count(count)),
                         Abi::is_cancelled(fields));
}

void get_cancelled(Call& /*call*/, const MPI_Status* status, int* flag) {
  output(flag, "flag") = Abi::is_cancelled(to_status(status));
}

void set_cancelled(Call& /*call*/, MPI_Status* status, int flag) {
  MPI_Status& fields = to_status(status);
  Abi::set_hidden_fields(fields, Abi::bytes_in(fields), flag != 0);
}

template <int MPI_Status::* field>
void get_field(Call& /*call*/, const MPI_Status* status, int* value) {
  output(value, "result") = to_status(status).*field;
}

template <int MPI_Status::* field>
void set_field(Call& /*call*/, MPI_Status* status, int value) {
  to_status(status).*field = value;
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Get_count, 3, get_count);
TROUPE_ENTRY_AND_LARGE(MPI_Get_elements, 3, get_elements);
TROUPE_ENTRY(MPI_Get_elements_x, 3, get_elements);
TROUPE_ENTRY_AND_LARGE(MPI_Status_set_elements, 3, set_elements);
TROUPE_ENTRY(MPI_Status_set_elements_x, 3, set_elements);
TROUPE_ENTRY(MPI_Test_cancelled, 2, get_cancelled);
TROUPE_ENTRY(MPI_Status_set_cancelled, 2, set_cancelled);
TROUPE_ENTRY(MPI_Status_get_source, 2, get_field<&MPI_Status::MPI_SOURCE>);
TROUPE_ENTRY(MPI_Status_get_tag, 2, get_field<&MPI_Status::MPI_TAG>);
TROUPE_ENTRY(MPI_Status_get_error, 2, get_field<&MPI_Status::MPI_ERROR>);
TROUPE_ENTRY(MPI_Status_set_source, 2, set_field<&MPI_Status::MPI_SOURCE>);
TROUPE_ENTRY(MPI_Status_set_tag, 2, set_field<&MPI_Status::MPI_TAG>);
TROUPE_ENTRY(MPI_Status_set_error, 2, set_field<&MPI_Status::MPI_ERROR>);

}  // namespace troupe::mpi
