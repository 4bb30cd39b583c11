// Opening and closing files, and asking about them.
#include <charconv>

#include "communicator/consensus.h"
#include "mpi/entry.h"
#include "mpi/file_arguments.h"
#include "runtime/memory_kinds.h"

namespace troupe::mpi {
namespace {

constexpr const char* stripe_key = "cb_buffer_size";
constexpr const char* aggregators_key = "cb_nodes";
constexpr const char* sieving_key = "romio_ds_write";

// Drops a prefix such as "nfs:", by which ROMIO chooses a driver.
std::string to_path(const char* name) {
  if (name == nullptr) fail(ErrorClass::bad_file, "the file name is null, but must not be");
  const std::string_view path = name;
  for (const std::string_view prefix : {"ufs:", "nfs:", "lustre:", "gpfs:"}) {
    if (path.starts_with(prefix)) return std::string(path.substr(prefix.size()));
  }
  if (path.empty()) fail(ErrorClass::bad_file, "the file name is empty, but must not be");
  return name;
}

// Their values differ between the ABIs, so a file records their positions here.
constexpr std::array mode_flags{
    MPI_MODE_RDONLY,     MPI_MODE_WRONLY, MPI_MODE_RDWR,       MPI_MODE_CREATE,
    MPI_MODE_EXCL,       MPI_MODE_APPEND, MPI_MODE_SEQUENTIAL, MPI_MODE_DELETE_ON_CLOSE,
    MPI_MODE_UNIQUE_OPEN};

unsigned positions_of_flags(int mode) {
  unsigned positions = 0;
  for (std::size_t each = 0; each < mode_flags.size(); ++each)
    if ((mode & mode_flags[each]) != 0) positions |= 1U << each;
  return positions;
}

int flags_at(unsigned positions) {
  int mode = 0;
  for (std::size_t each = 0; each < mode_flags.size(); ++each)
    if ((positions >> each & 1) != 0) mode |= mode_flags[each];
  return mode;
}

io::File::Mode to_mode(int mode) {
  const auto has = [&](int flags) { return (mode & flags) != 0; };
  constexpr int ways = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR;
  constexpr int others = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL |
                         MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN;
  const char* rule = nullptr;
  if (has(~(ways | others))) rule = "be made of the MPI_MODE_ flags for files";
  if (!std::has_single_bit(static_cast<unsigned>(mode & ways)))
    rule = "have exactly one of MPI_MODE_RDONLY, _WRONLY and _RDWR";
  if (has(MPI_MODE_RDONLY) && has(MPI_MODE_CREATE | MPI_MODE_EXCL))
    rule = "not have MPI_MODE_CREATE or _EXCL with _RDONLY";
  if (has(MPI_MODE_RDWR) && has(MPI_MODE_SEQUENTIAL))
    rule = "not have MPI_MODE_SEQUENTIAL with _RDWR";
  if (rule != nullptr)
    fail(ErrorClass::access_mode, "the access mode is {}, but must {}", mode, rule);
  return {!has(MPI_MODE_WRONLY),        !has(MPI_MODE_RDONLY), has(MPI_MODE_CREATE),
          has(MPI_MODE_EXCL),           has(MPI_MODE_APPEND),  has(MPI_MODE_SEQUENTIAL),
          has(MPI_MODE_DELETE_ON_CLOSE)};
}

void open_file(Call& call, MPI_Comm comm, const char* name, int mode, MPI_Info info,
               MPI_File* handle) {
  UserFile& no_file = call.raise_errors_on(*call.process.no_file);
  MPI_File& result = output(handle, "file");
  result = MPI_FILE_NULL;
  UserCommunicator& parent = to_communicator(comm);
  if (parent.is_inter())
    fail(ErrorClass::communicator, "the communicator is an intercommunicator, but must not be");
  std::string path;
  do_together(parent, [&] {
    path = to_path(name);
    to_hints(info);
  });
  require_same(parent, mode, "access mode");

  const auto file = make<UserFile>(*no_file.error_handler);
  file->use.emplace(parent.world());
  file->open = std::make_unique<io::File>(
      parent, parent.options_for_shared_object(fmt::format("the file \"{:.200}\"", path)), path,
      to_mode(mode));
  file->session = parent.session;
  file->access_mode = positions_of_flags(mode);
  file->etype = file->filetype = call.process.datatype(Element::byte);
  file->representation = &*call.process.encodings.find("native");
  if (file->open->serves_others()) call.process.add_progress_client();
  result = publish(*file);
  take_hints(*file, info);
  const std::string* sieving = to_hints(info).find(sieving_key);
  file->open->choose_write_sieving(sieving != nullptr && *sieving == "enable");
}

void require_no_transfer(const UserFile& file, int count) {
  if (count == 0) return;
  fail(ErrorClass::file_in_use, "\"{}\" has {} reads or writes under way; wait for them first",
       file.open->path(), count);
}

void close_file(Call& call, MPI_File* handle) {
  UserFile& file = call.file(output(handle, "file"));
  Communicator& members = file.open->members();
  const std::exception_ptr refusal = attempt(
      [&] { do_together(members, [&] { require_no_transfer(file, file.transfer_count); }); });
  // A file that has lost a member can still be closed.
  if (refusal && (members.failure() == nullptr || file.transfer_count > 0))
    std::rethrow_exception(refusal);
  const std::exception_ptr failure = attempt([&] { file.open->close(); });
  if (file.open->serves_others()) call.process.remove_progress_client();
  *handle = MPI_FILE_NULL;
  call.free_subject(file, failure);
}

void remove(Call& call, const char* name, MPI_Info /*info*/) {
  call.raise_errors_on(*call.process.no_file);
  io::remove_file(to_path(name));
}

void sync(Call& call, MPI_File handle) {
  UserFile& file = call.file(handle);
  do_together(file.open->members(), [&] { require_no_transfer(file, file.nonblocking_count); });
  file.open->sync();
}

template <void (io::File::*change)(std::int64_t)>
void change_size(Call& call, MPI_File handle, MPI_Offset size) {
  io::File& file = *call.file(handle).open;
  do_together(file.members(), [&] { to_size(size); });
  require_access(file, io::Direction::write);
  refuse_sequential(file);
  (file.*change)(size);
}

void get_size(Call& call, MPI_File handle, MPI_Offset* result) {
  const std::int64_t size = call.file(handle).open->disk().size();
  output(result, "size") = size;
}

void get_mode(Call& call, MPI_File handle, int* result) {
  const int mode = flags_at(call.file(handle).access_mode);
  output(result, "access mode") = mode;
}

void get_file_group(Call& call, MPI_File handle, MPI_Group* group) {
  const UserFile& file = call.file(handle);
  output(group, "group") = publish(file.open->members().shared_group(), file.session,
                                   file.open->members().world().number);
}

void set_atomicity(Call& call, MPI_File handle, int flag) {
  call.file(handle).open->set_atomic(flag != 0);
}

void get_atomicity(Call& call, MPI_File handle, int* flag) {
  const bool is_atomic = call.file(handle).open->is_atomic();
  output(flag, "flag") = is_atomic;
}

void set_file_info(Call& call, MPI_File handle, MPI_Info info) {
  UserFile& file = call.file(handle);
  do_together(file.open->members(), [&] { to_hints(info); });
  take_hints(file, info);
}

void get_file_info(Call& call, MPI_File handle, MPI_Info* info) {
  const UserFile& file = call.file(handle);
  Hints hints;
  hints.set("filename", file.open->path());
  hints.set(stripe_key, std::to_string(file.open->striping().stripe_bytes));
  hints.set(aggregators_key, std::to_string(file.open->striping().aggregator_count));
  hints.set(sieving_key, file.open->disk().locks_writes() ? "enable" : "disable");
  hints.set(memory_kinds_key, call.process.memory_kinds_in(file.session));
  output(info, "info object") = publish(std::move(hints));
}

}  // namespace

void take_hints(UserFile& file, MPI_Info info) {
  io::Striping hints{};
  const auto take = [&](const char* key, auto& number) {
    if (const std::string* value = to_hints(info).find(key))
      std::from_chars(value->data(), value->data() + value->size(), number);
  };
  take(stripe_key, hints.stripe_bytes);
  take(aggregators_key, hints.aggregator_count);
  file.open->set_striping(hints);
}

TROUPE_ENTRY_WITH_PROGRESS(MPI_File_open, 5, open_file);
TROUPE_ENTRY(MPI_File_close, 1, close_file);
TROUPE_ENTRY(MPI_File_delete, 2, remove);
TROUPE_ENTRY(MPI_File_sync, 1, sync);
TROUPE_ENTRY(MPI_File_set_size, 2, change_size<&io::File::resize>);
TROUPE_ENTRY(MPI_File_preallocate, 2, change_size<&io::File::reserve>);
TROUPE_ENTRY(MPI_File_get_size, 2, get_size);
TROUPE_ENTRY(MPI_File_get_amode, 2, get_mode);
TROUPE_ENTRY(MPI_File_get_group, 2, get_file_group);
TROUPE_ENTRY(MPI_File_set_atomicity, 2, set_atomicity);
TROUPE_ENTRY(MPI_File_get_atomicity, 2, get_atomicity);
TROUPE_ENTRY(MPI_File_set_info, 2, set_file_info);
TROUPE_ENTRY(MPI_File_get_info, 2, get_file_info);

}  // namespace troupe::mpi
