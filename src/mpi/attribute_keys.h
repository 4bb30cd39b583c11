// What the attributes of C and of Fortran share.
#pragma once

#include "mpi/subjects.h"

namespace troupe::mpi {

AttributeKey& to_key(int number, Object::Kind owner_kind);

// If it is one of the standard's keys, what C gets for it: mostly a pointer to the value.
std::optional<const void*> find_predefined(const UserCommunicator& owner, int key);
std::optional<const void*> find_predefined(const UserWindow& owner, int key);
inline std::optional<const void*> find_predefined(const UserDatatype& /*owner*/, int /*key*/) {
  return std::nullopt;
}

}  // namespace troupe::mpi
