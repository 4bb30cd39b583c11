// Stands for `cuda/` in a build without the toolkit.
#include "base/error.h"
#include "device/nccl.h"

namespace troupe::device {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorClass::unsupported,
       "device support is off, because Troupe was built without cuda.h and nccl.h");
}

}  // namespace

bool is_built_in() { return false; }

std::unique_ptr<Driver> Driver::open(Loading loading) {
  if (loading == Loading::if_need_be) refuse();
  return nullptr;
}

std::unique_ptr<Nccl> Nccl::load() { refuse(); }

bool Nccl::has(Arithmetic /*arithmetic*/) { return false; }

}  // namespace troupe::device
