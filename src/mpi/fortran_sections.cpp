#include "mpi/fortran_sections.h"

#include <cstring>

#include "mpi/entry.h"

void FortranCopies::Copy::take() {
  shape.view(base, 1).read(0, packed);
  if (is_written) original = packed;
}

// Elements that the operation has left alone may be another's to write, or be read-only.
void FortranCopies::Copy::give_back() const {
  const auto skip = [&](std::size_t offset, bool changed) {
    while (offset < original.size() &&
           (std::memcmp(&packed[offset], &original[offset], element_bytes) != 0) == changed)
      offset += element_bytes;
    return offset;
  };
  for (std::size_t first = skip(0, false); first < original.size();) {
    const std::size_t end = skip(first, true);
    shape.view(base, 1).write(first, std::span(packed).subspan(first, end - first));
    first = skip(end, false);
  }
}

namespace troupe::mpi {
namespace {

Datatype shape_of(const FortranArray& section) {
  Datatype shape =
      Datatype::Builder().add(0, section.element_bytes, Datatype(Element::byte)).build();
  for (const auto& each : std::span(section.dimensions, static_cast<std::size_t>(section.rank))) {
    const auto count = static_cast<std::size_t>(each.upper - each.lower + 1);
    shape = Datatype::Builder().add(0, count, each.stride * section.span, shape).build();
  }
  return shape;
}

}  // namespace

RequestOnCopies::RequestOnCopies(UserRequest& inner, std::unique_ptr<FortranCopies> copies)
    : inner_(inner), copies_(std::move(copies)) {
  maker = inner.maker;
  is_persistent = inner.is_persistent;
  is_active = inner.is_active;
}

void RequestOnCopies::take() { std::ranges::for_each(copies_->all, &FortranCopies::Copy::take); }

void RequestOnCopies::give_back() {
  if (!std::exchange(has_given_back_, true))
    std::ranges::for_each(copies_->all, &FortranCopies::Copy::give_back);
}

void RequestOnCopies::start() {
  take();
  has_given_back_ = false;
  inner_->start();
  inner_->is_active = true;
}

Outcome RequestOnCopies::outcome() {
  Outcome outcome = inner_->outcome();
  if (!outcome.is_pending) give_back();
  return outcome;
}

void RequestOnCopies::retire() {
  inner_->retire();
  if (!is_active || std::ranges::none_of(copies_->all, &FortranCopies::Copy::is_written)) return;
  fail(ErrorClass::request,
       "the request receives into an array section with gaps, which only MPI_Wait, MPI_Test and "
       "their kin fill; complete it with one of those, and do not free it");
}

extern "C" void* troupe_fortran_copy_in(FortranCopies** copies, const FortranArray* section,
                                        bool is_written) try {
  if (*copies == nullptr) *copies = new FortranCopies;
  const Datatype shape = shape_of(*section);
  FortranCopies::Copy& copy = (*copies)->all.emplace_back(
      FortranCopies::Copy{shape, section->base, section->element_bytes, is_written,
                          std::vector<std::byte>(shape.size())});
  copy.take();
  return copy.packed.data();
} catch (const std::bad_alloc&) {
  return nullptr;
}

extern "C" void troupe_fortran_copy_out(FortranCopies* copies, MPI_Request* request) {
  std::unique_ptr<FortranCopies> owned(copies);
  if (request == nullptr)
    return void(std::ranges::for_each(owned->all, &FortranCopies::Copy::give_back));
  enter("a call with an array section", [&](Call& call) {
    UserRequest& inner = to_request(*request);
    *request = publish<MPI_Request>(*make<RequestOnCopies>(inner, std::move(owned)));
    call.process.handles.release(inner);
  });
}

extern "C" int troupe_fortran_refuse_section(const char* call) {
  return enter(call, [](Call& /*call*/) {
    fail(ErrorClass::buffer, "the array is a section with gaps, but here it must be contiguous");
  });
}

}  // namespace troupe::mpi
