// A file's view, its data representation and its pointers.
#include "communicator/consensus.h"
#include "mpi/entry.h"
#include "mpi/file_arguments.h"

namespace troupe::mpi {
namespace {

const auto& to_representation(const Process& process, const char* name) {
  const auto found = process.encodings.find(to_text(name, "data representation"));
  if (found != process.encodings.end()) return *found;
  fail(ErrorClass::unsupported_representation,
       "the data representation is \"{}\", but must be \"native\", \"internal\", \"external32\" or "
       "one from MPI_Register_datarep",
       name);
}

std::int64_t to_displacement(io::File& file, MPI_Offset displacement) {
  if (displacement == MPI_DISPLACEMENT_CURRENT && file.mode().is_sequential)
    return file.view().offset_of(file.position_of(file.advance_shared(0)));
  if (displacement >= 0 && displacement <= io::View::largest_offset) return displacement;
  fail(ErrorClass::argument,
       "the displacement is {}, but must be from 0 to {}, or with MPI_MODE_SEQUENTIAL "
       "MPI_DISPLACEMENT_CURRENT",
       displacement, io::View::largest_offset);
}

void set_view(Call& call, MPI_File handle, MPI_Offset displacement, MPI_Datatype unit,
              MPI_Datatype filetype, const char* name, MPI_Info info) {
  UserFile& file = call.file(handle);
  Communicator& members = file.open->members();
  // The displacement may come from the shared pointer, so wait until no rank can move it.
  if (file.open->mode().is_sequential)
    collectives::run_to_completion(members, collectives::barrier);
  std::shared_ptr<const io::View> view;
  do_together(members, [&] {
    to_hints(info);
    const DataRepresentation& representation = to_representation(call.process, name).second;
    view = std::make_shared<io::View>(to_displacement(*file.open, displacement),
                                      representation.stored_form(to_datatype(unit)),
                                      representation.stored_form(to_datatype(filetype)));
  });
  file.etype = to_datatype(unit);
  file.filetype = to_datatype(filetype);
  file.representation = &to_representation(call.process, name);
  file.open->set_view(std::move(view));
  take_hints(file, info);
}

void get_view(Call& call, MPI_File handle, MPI_Offset* displacement, MPI_Datatype* unit,
              MPI_Datatype* filetype, char* name) {
  const UserFile& file = call.file(handle);
  output(displacement, "displacement") = file.open->view().displacement();
  write_string(file.representation->first, name, MPI_MAX_DATAREP_STRING);
  MPI_Datatype& unit_result = output(unit, "etype");
  MPI_Datatype& tile_result = output(filetype, "filetype");
  unit_result = publish(*file.etype);
  tile_result = publish(*file.filetype);
}

void get_type_extent(Call& call, MPI_File handle, MPI_Datatype type, MPI_Count* result) {
  const DataRepresentation& representation = call.file(handle).representation->second;
  output(result, "extent") = representation.stored_form(to_datatype(type)).extent();
}

void get_byte_offset(Call& call, MPI_File handle, MPI_Offset unit, MPI_Offset* result) {
  const io::File& file = *call.file(handle).open;
  output(result, "displacement") = file.view().offset_of(file.position_of(unit));
}

std::int64_t to_pointer(const io::File& file, std::int64_t current, MPI_Offset offset, int whence) {
  if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END)
    fail(ErrorClass::argument, "whence is {}, but must be MPI_SEEK_SET, _CUR or _END", whence);
  if (whence != MPI_SEEK_SET)
    offset = checked_sum(offset, whence == MPI_SEEK_CUR ? current : file.end());
  file.position_of(offset);
  return offset;
}

io::File& seekable_file(Call& call, MPI_File handle) {
  io::File& file = *call.file(handle).open;
  refuse_sequential(file);
  return file;
}

void seek(Call& call, MPI_File handle, MPI_Offset offset, int whence) {
  io::File& file = seekable_file(call, handle);
  file.individual_pointer = to_pointer(file, file.individual_pointer, offset, whence);
}

void seek_shared(Call& call, MPI_File handle, MPI_Offset offset, int whence) {
  io::File& file = seekable_file(call, handle);
  file.seek_shared([&] { return to_pointer(file, file.advance_shared(0), offset, whence); });
}

void get_position(Call& call, MPI_File handle, MPI_Offset* result) {
  const std::int64_t pointer = seekable_file(call, handle).individual_pointer;
  output(result, "offset") = pointer;
}

void get_shared_position(Call& call, MPI_File handle, MPI_Offset* result) {
  const std::int64_t pointer = call.file(handle).open->advance_shared(0);
  output(result, "offset") = pointer;
}

void check_conversion(int code, const std::string& name) {
  if (code != MPI_SUCCESS)
    fail(ErrorClass::conversion, "a function of the data representation \"{}\" returned {}", name,
         code);
}

template <typename Integer>
DataRepresentation::Conversion to_conversion(int (*function)(void*, MPI_Datatype, Integer, void*,
                                                             MPI_Offset, void*),
                                             const std::string& name, void* state) {
  if (function == nullptr) return {};
  return [=](const Items& items, std::size_t scalar_count, std::span<std::byte> stored) {
    if (!std::in_range<Integer>(scalar_count)) {
      fail(ErrorClass::value_too_large,
           "{} values are too many to convert; use MPI_Register_datarep_c", scalar_count);
    }
    const auto convert = [&](MPI_Datatype type) {
      return function(items.address, type, static_cast<Integer>(scalar_count), stored.data(), 0,
                      state);
    };
    check_conversion(call_back_with(*items.type, convert), name);
  };
}

void register_representation(Call& call, const char* given_name, auto* decode, auto* encode,
                             MPI_Datarep_extent_function* extent_of, void* state) {
  call.raise_errors_on(*call.process.no_file);
  const std::string name(to_text(given_name, "name"));
  if (name.empty() || name.size() >= MPI_MAX_DATAREP_STRING) {
    fail(ErrorClass::argument, "the name has {} characters, but must have from 1 to {}",
         name.size(), MPI_MAX_DATAREP_STRING - 1);
  }
  if (extent_of == nullptr)
    fail(ErrorClass::argument, "the extent function is null, but must not be");
  const auto bytes_of = [=](Element element) {
    MPI_Aint extent = 0;
    const auto ask = [&](MPI_Datatype type) { return extent_of(type, &extent, state); };
    check_conversion(call_back_with(Process::get().datatype(element), ask), name);
    if (extent > 0) return static_cast<std::size_t>(extent);
    fail(ErrorClass::value_too_large, "\"{}\" gives {} an extent of {}, but it must be 1 or more",
         name, facts_of(element).name, extent);
  };
  DataRepresentation representation{bytes_of, to_conversion(encode, name, state),
                                    to_conversion(decode, name, state)};
  if (!call.process.encodings.try_emplace(name, std::move(representation)).second)
    fail(ErrorClass::duplicate_representation, "\"{}\" is taken; choose another name", name);
}

}  // namespace

TROUPE_ENTRY(MPI_File_set_view, 6, set_view);
TROUPE_ENTRY(MPI_File_get_view, 5, get_view);
TROUPE_ENTRY_AND_LARGE(MPI_File_get_type_extent, 3, get_type_extent);
TROUPE_ENTRY(MPI_File_get_byte_offset, 3, get_byte_offset);
TROUPE_ENTRY(MPI_File_seek, 3, seek);
TROUPE_ENTRY(MPI_File_seek_shared, 3, seek_shared);
TROUPE_ENTRY(MPI_File_get_position, 2, get_position);
TROUPE_ENTRY(MPI_File_get_position_shared, 2, get_shared_position);
TROUPE_ENTRY_AND_LARGE(MPI_Register_datarep, 5, register_representation);

}  // namespace troupe::mpi
