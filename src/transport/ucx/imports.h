#pragma once

#include <string_view>

namespace troupe::ucx {

// Makes one loaded library, the one that holds the address `inside`, call `replacement` where it
// would call the function `name` of another library. Other callers of that function are not
// affected. Returns false if it does not import the function.
bool replace_import(const void* inside, std::string_view name, void* replacement);

}  // namespace troupe::ucx
