// An error code has its class in the low seven bits, and above them the number of its text in the
// process's log of recent errors.
#pragma once

#include <string>

#include "base/error.h"
#include "runtime/error_log.h"

namespace troupe::mpi {

int new_error_code(ErrorClass error_class, std::string message);

// Throws if a callback of the program's returned a failure.
void check_callback(int code, const char* callback);

int value_of(ErrorCode code);

// These throw if it is not an error code.
ErrorCode to_error_code(int code);
int class_of_code(int code);
std::string text_of_code(int code);

}  // namespace troupe::mpi
