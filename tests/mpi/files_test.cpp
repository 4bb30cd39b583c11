#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>

#include "world.h"

namespace {

using testing::ElementsAre;

class Files : public testing::Test {
 protected:
  void SetUp() override {
    int number = getpid();
    MPI_Bcast(&number, 1, MPI_INT, 0, world);
    path = testing::TempDir() + "troupe file " + std::to_string(number);
    MPI_Info hints = MPI_INFO_NULL;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "cb_buffer_size", "20000");  // Many rounds, and runs that span stripes.
    EXPECT_EQ(open(path, MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, file, hints),
              MPI_SUCCESS);
    MPI_Info_free(&hints);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  }
  void TearDown() override {
    MPI_File_close(&file);
    EXPECT_FALSE(std::filesystem::exists(path));
    MPI_Barrier(world);
  }

  static int open(const std::string& name, int mode, MPI_File& result,
                  MPI_Info info = MPI_INFO_NULL) {
    return MPI_File_open(world, name.c_str(), mode, info, &result);
  }
  void view(MPI_Offset displacement, MPI_Datatype tile, MPI_Datatype unit = MPI_INT,
            const char* encoding = "native") const {
    MPI_File_set_view(file, displacement, unit, committed(tile), encoding, MPI_INFO_NULL);
    if (tile != unit) MPI_Type_free(&tile);
  }
  // Ranks take turns, with `run` ints each.
  void interleave(int run) const {
    MPI_Datatype piece = MPI_DATATYPE_NULL;
    MPI_Datatype tile = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(run, MPI_INT, &piece);
    MPI_Type_create_resized(piece, 0, MPI_Aint{4} * run * size_of(), &tile);
    MPI_Type_free(&piece);
    view(MPI_Offset{4} * run * rank_in(), tile);
  }
  template <typename Value = int>
  std::vector<Value> contents() const {
    MPI_Barrier(world);
    std::vector<Value> values(std::filesystem::file_size(path) / sizeof(Value));
    std::ifstream(path).read(reinterpret_cast<char*>(values.data()),
                             std::ssize(values) * std::streamsize{sizeof(Value)});
    MPI_Barrier(world);
    return values;
  }

  std::string path;
  MPI_File file = MPI_FILE_NULL;
  MPI_Status status{};
  MPI_Request request = MPI_REQUEST_NULL;
};

TEST_F(Files, EveryFormMovesInterleavedPieces) {
  constexpr int count = 6400;
  for (int form = 0; form < 5; ++form) {
    const int run = form % 2 == 0 ? 16 : 1600;
    interleave(run);
    const Ints sent = values_of(rank_in() + form, count);
    if (form == 0) MPI_File_write_all(file, sent.data(), count, MPI_INT, &status);
    if (form == 1) MPI_File_iwrite_at_all(file, 0, sent.data(), count, MPI_INT, &request);
    if (form == 2) MPI_File_write_at(file, 0, sent.data(), count, MPI_INT, &status);
    if (form == 3) MPI_File_iwrite(file, sent.data(), count, MPI_INT, &request);
    if (form == 4) MPI_File_write_all_begin(file, sent.data(), count, MPI_INT);
    if (form == 4) MPI_File_write_all_end(file, sent.data(), &status);
    if (form % 2 == 1) MPI_Wait(&request, &status);
    EXPECT_EQ(count_in(status), count);
    Ints expected = zeros(count * size_of());
    for (int index = 0; int& value : expected) {
      value = (index / run % size_of() + form) * 1'000'003 + index / run / size_of() * run +
              index % run;
      ++index;
    }
    EXPECT_EQ(contents(), expected) << form;

    // It asks for more than there is.
    Ints read = zeros(count + 100);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    if (form == 0) MPI_File_read(file, read.data(), count + 100, MPI_INT, &status);
    if (form == 1) MPI_File_iread_at(file, 0, read.data(), count + 100, MPI_INT, &request);
    if (form == 2) MPI_File_read_at_all(file, 0, read.data(), count + 100, MPI_INT, &status);
    if (form == 3) MPI_File_iread_all(file, read.data(), count + 100, MPI_INT, &request);
    if (form == 4) MPI_File_read_at_all_begin(file, 0, read.data(), count + 100, MPI_INT);
    if (form == 4) MPI_File_read_at_all_end(file, read.data(), &status);
    if (form % 2 == 1) MPI_Wait(&request, &status);
    EXPECT_EQ(count_in(status), count);
    EXPECT_EQ(Ints(read.begin(), read.begin() + count), sent) << form;
    EXPECT_EQ(read.back(), 0);
  }
}

// Each int of the file goes at random to one rank, or to none.
TEST_F(Files, ACollectiveWriteLeavesTheGapsAlone) {
  for (const unsigned seed : {1U, 2U, 3U}) {
    constexpr int length = 30'000;
    Ints expected(length, -1);
    view(0, MPI_INT);
    MPI_File_write_at_all(file, 0, expected.data(), rank_in() == 0 ? length : 0, MPI_INT, &status);
    std::mt19937 random(seed);
    Ints places;
    Ints spaced;
    for (int place = 0, owner = 0; place < length; ++place) {
      if (random() % (seed * seed) == 0)
        owner = static_cast<int>(random() % 1024) % (size_of() + 1);
      if (owner == size_of() || (seed == 3 && place / 10'000 == 1)) continue;
      expected[static_cast<std::size_t>(place)] = place;
      if (owner != rank_in()) continue;
      places.push_back(place);
      spaced.insert(spaced.end(), {place, 0});
    }
    const auto count = static_cast<int>(places.size());
    MPI_Datatype tile = MPI_DATATYPE_NULL;
    MPI_Datatype every_other = MPI_DATATYPE_NULL;
    MPI_Type_create_indexed_block(count, 1, places.data(), MPI_INT, &tile);
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
    view(0, tile);
    MPI_File_write_all(file, spaced.data(), 1, committed(every_other), &status);
    EXPECT_EQ(contents(), expected) << seed;
    for (const auto read : {MPI_File_read_at, MPI_File_read_at_all}) {
      Ints back = zeros(2 * count);
      read(file, 0, back.data(), 1, every_other, &status);
      EXPECT_EQ(back, spaced) << seed;
    }
    MPI_Type_free(&every_other);
  }
}

// Clusters of short pieces and lone pieces, over several of the chunks that a call is cut into.
TEST_F(Files, AnIndependentAccessMixesDenseAndSparsePieces) {
  std::mt19937 random(1);
  Ints expected;
  Ints places;
  Ints spaced;
  for (int cluster = 0; cluster < 12; ++cluster) {
    expected.resize(cluster == 1 ? (1 << 19) - 500 : expected.size() + random() % 400'000);
    for (int left = cluster % 2 == 1 ? 3000 : 3; left > 0; --left) {
      const auto place = static_cast<int>(expected.size());
      expected.push_back(place + 1);
      if (static_cast<int>(random() % 1024) % size_of() != rank_in()) continue;
      places.push_back(place);
      spaced.insert(spaced.end(), {place + 1, 0});
    }
  }
  const auto count = static_cast<int>(places.size());
  MPI_Datatype tile = MPI_DATATYPE_NULL;
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(count, 1, places.data(), MPI_INT, &tile);
  MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
  view(0, tile);
  MPI_File_iwrite(file, spaced.data(), 1, committed(every_other), &request);
  MPI_Wait(&request, &status);
  EXPECT_EQ(count_in(status), count);
  EXPECT_TRUE(contents() == expected);
  Ints back = zeros(2 * count);
  MPI_File_read_at(file, 0, back.data(), 1, every_other, &status);
  EXPECT_EQ(back, spaced);
  MPI_Type_free(&every_other);
}

TEST_F(Files, ARequestKeepsTheViewThatItStartedWith) {
  interleave(5);
  const Ints sent = values_of(rank_in(), 5);
  MPI_File_iwrite_all(file, sent.data(), 5, MPI_INT, &request);
  view(400, MPI_BYTE, MPI_BYTE);
  MPI_Wait(&request, &status);
  EXPECT_EQ(contents(), all_values(5));
}

TEST_F(Files, PointersCountTheViewsUnits) {
  MPI_File_set_size(file, 4 * 10 * size_of());
  interleave(2);
  MPI_Offset position = -1;
  MPI_Offset offset = -1;
  MPI_File_seek(file, -3, MPI_SEEK_END);
  MPI_File_get_position(file, &position);
  MPI_File_get_byte_offset(file, position, &offset);
  EXPECT_EQ(position, 7);
  EXPECT_EQ(offset, 4 * (6 * size_of() + 2 * rank_in() + 1));
}

TEST_F(Files, TheSharedPointerGivesEachItsOwnPlace) {
  view(0, MPI_INT);
  const Ints sent = values_of(rank_in(), 5);
  MPI_File_write_ordered(file, sent.data(), 5, MPI_INT, &status);
  EXPECT_EQ(contents(), all_values(5));
  MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
  for (const int& value : sent) MPI_File_write_shared(file, &value, 1, MPI_INT, &status);
  EXPECT_THAT(contents(), testing::UnorderedElementsAreArray(all_values(5)));
  MPI_Offset position = -1;
  MPI_File_get_position_shared(file, &position);
  EXPECT_EQ(position, 5 * size_of());
}

TEST_F(Files, AtomicAccessesAreNeverTorn) {
  MPI_Datatype tile = MPI_DATATYPE_NULL;
  MPI_Type_vector(100, 1, 5000, MPI_INT, &tile);
  view(0, tile);
  MPI_File_set_atomicity(file, 1);
  for (int turn = 0; turn < 10; ++turn) {
    Ints values(100, 100 * turn + rank_in());
    MPI_File_write_at(file, 0, values.data(), 100, MPI_INT, &status);
    MPI_File_read_at(file, 0, values.data(), 100, MPI_INT, &status);
    EXPECT_THAT(values, testing::Each(values[0]));
  }
}

TEST_F(Files, External32ScalesTheViewToItsSizes) {
  MPI_Datatype tile = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_LONG, &tile);
  view(0, tile, MPI_LONG, "external32");
  std::array<long, 3> values{0x01020304, -2, 9};
  MPI_File_write_all(file, values.data(), rank_in() == 0 ? 2 : 0, MPI_LONG, &status);
  EXPECT_THAT(contents<std::uint8_t>(), ElementsAre(1, 2, 3, 4, 0, 0, 0, 0, 255, 255, 255, 254));
  values = {7, 7, 7};
  MPI_File_read_at(file, 0, values.data(), 3, MPI_LONG, &status);
  EXPECT_THAT(values, ElementsAre(0x01020304, -2, 7));
  EXPECT_EQ(count_in(status, MPI_LONG), 2);
}

TEST_F(Files, AProgramMayStoreDataItsOwnWay) {
  const auto widen = [](void* items, MPI_Datatype, int count, void* stored, MPI_Offset, void*) {
    std::copy_n(static_cast<char*>(stored), count, static_cast<int*>(items));
    return MPI_SUCCESS;
  };
  const auto narrow = [](void* items, MPI_Datatype, int count, void* stored, MPI_Offset, void*) {
    std::copy_n(static_cast<int*>(items), count, static_cast<char*>(stored));
    return MPI_SUCCESS;
  };
  const auto one_byte = [](MPI_Datatype, MPI_Aint* extent, void*) {
    *extent = 1;
    return MPI_SUCCESS;
  };
  MPI_Register_datarep("bytes", widen, narrow, one_byte, nullptr);
  EXPECT_THAT(MPI_Register_datarep("bytes", widen, narrow, one_byte, nullptr),
              IsError(MPI_ERR_DUP_DATAREP, "bytes"));
  view(0, MPI_INT, MPI_INT, "bytes");
  Ints values{'a', 'b'};
  MPI_File_write_at_all(file, 0, values.data(), 2, MPI_INT, &status);
  EXPECT_THAT(contents<char>(), ElementsAre('a', 'b'));
  MPI_File_read_at(file, 1, values.data(), 2, MPI_INT, &status);
  EXPECT_THAT(values, ElementsAre('b', 'b'));
}

TEST_F(Files, ErrorsInOpeningReachEveryRankWithThePath) {
  MPI_File other = MPI_FILE_NULL;
  constexpr int creating = MPI_MODE_WRONLY | MPI_MODE_CREATE;
  EXPECT_THAT(open("/no such/folder", creating, other),
              IsError(MPI_ERR_NO_SUCH_FILE, "/no such/folder"));
  EXPECT_THAT(open(path, creating | MPI_MODE_EXCL, other), IsError(MPI_ERR_FILE_EXISTS, path));
  EXPECT_THAT(open("/", MPI_MODE_RDONLY, other), IsError(MPI_ERR_BAD_FILE, "directory"));
  EXPECT_THAT(open(path, MPI_MODE_CREATE, other), IsError(MPI_ERR_AMODE, "exactly one"));
  EXPECT_THAT(open(rank_in() == size_of() - 1 ? path + "?" : path, MPI_MODE_RDONLY, other),
              IsError(MPI_ERR_NO_SUCH_FILE, path + "?"));
  EXPECT_THAT(MPI_File_delete((path + "?").c_str(), MPI_INFO_NULL),
              IsError(MPI_ERR_NO_SUCH_FILE, path));
  EXPECT_EQ(other, MPI_FILE_NULL);

  open("ufs:" + path, MPI_MODE_RDONLY, other);
  EXPECT_THAT(MPI_File_write(other, "a", 1, MPI_CHAR, &status), IsError(MPI_ERR_READ_ONLY, path));
  EXPECT_THAT(MPI_File_seek(other, -1, MPI_SEEK_CUR), IsError(MPI_ERR_ARG, "is -1"));
  EXPECT_THAT(MPI_File_set_view(other, 0, MPI_INT, MPI_INT, "foreign", MPI_INFO_NULL),
              IsError(MPI_ERR_UNSUPPORTED_DATAREP, "foreign"));
  MPI_File_close(&other);
}

TEST_F(Files, AnswerTheirQueries) {
  MPI_File_preallocate(file, 100);
  view(8, MPI_INT);
  MPI_Offset number = 0;
  MPI_File_get_size(file, &number);
  EXPECT_EQ(number, 100);
  std::array<MPI_Datatype, 2> types{};
  std::array<char, MPI_MAX_DATAREP_STRING> encoding{};
  MPI_File_get_view(file, &number, &types[0], &types[1], encoding.data());
  EXPECT_EQ(number, 8);
  EXPECT_THAT(types, testing::Each(MPI_INT));
  EXPECT_STREQ(encoding.data(), "native");
  int answer = 0;
  MPI_File_get_amode(file, &answer);
  EXPECT_EQ(answer, MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE);
  MPI_File_get_atomicity(file, &answer);
  EXPECT_EQ(answer, 0);
}

TEST_F(Files, External32ScalesIndexedViewsButNotThoseInBytes) {
  const std::array lengths{1, 2};
  const std::array places{1, 3};
  const std::array<MPI_Aint, 2> addresses{8, 24};
  std::array<MPI_Datatype, 3> types{};
  MPI_Type_indexed(2, lengths.data(), places.data(), MPI_LONG, &types[0]);
  MPI_Type_create_indexed_block(2, 2, places.data(), MPI_LONG, &types[1]);
  MPI_Type_create_hindexed(2, lengths.data(), addresses.data(), MPI_LONG, &types[2]);
  view(0, MPI_LONG, MPI_LONG, "external32");  // Where a long has 4 bytes.
  std::vector<MPI_Aint> extents;
  for (MPI_Datatype& type : types) {
    MPI_File_get_type_extent(file, type, &extents.emplace_back());
    MPI_Type_free(&type);
  }
  EXPECT_THAT(extents, ElementsAre(16, 16, 24));
}

TEST_F(Files, RefuseWhatDoesNotFitTheModeOrTheView) {
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  MPI_File other = MPI_FILE_NULL;
  EXPECT_THAT(open(path, MPI_MODE_RDONLY | MPI_MODE_CREATE, other),
              IsError(MPI_ERR_AMODE, "with _RDONLY"));
  EXPECT_THAT(open(path, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, other),
              IsError(MPI_ERR_AMODE, "with _RDWR"));
  int value = 0;
  open(path, MPI_MODE_WRONLY, other);
  EXPECT_THAT(MPI_File_read(other, &value, 1, MPI_INT, MPI_STATUS_IGNORE),
              IsError(MPI_ERR_ACCESS, "MPI_MODE_WRONLY"));
  MPI_File_close(&other);

  EXPECT_THAT(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL),
              IsError(MPI_ERR_TYPE, "whole etypes"));
  const MPI_Aint before_the_start = -8;
  MPI_Datatype tile = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(1, 1, &before_the_start, MPI_INT, &tile);
  EXPECT_THAT(MPI_File_set_view(file, 0, MPI_INT, committed(tile), "native", MPI_INFO_NULL),
              IsError(MPI_ERR_TYPE, "byte -8"));
  MPI_Type_free(&tile);
  view(0, MPI_INT);
  EXPECT_THAT(MPI_File_write(file, &value, 3, MPI_BYTE, MPI_STATUS_IGNORE),
              IsError(MPI_ERR_TYPE, "3 bytes"));
  EXPECT_THAT(MPI_File_seek(file, 0, -7), IsError(MPI_ERR_ARG, "whence is -7"));

  EXPECT_THAT(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE),
              IsError(MPI_ERR_IO, "no split collective"));
  MPI_File_read_all_begin(file, &value, 1, MPI_INT);
  EXPECT_THAT(MPI_File_read_all_begin(file, &value, 1, MPI_INT),
              IsError(MPI_ERR_IO, "end that first"));
  EXPECT_EQ(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

TEST_F(Files, OneRanksMistakeFailsACollectiveCallOnAll) {
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  const int odd = rank_in() == size_of() - 1 ? -1 : 1;
  const auto is_of_count = IsError(MPI_ERR_COUNT, "is -1");
  const auto is_of_argument = IsError(MPI_ERR_ARG, "is -1");
  EXPECT_THAT(MPI_File_write_all(file, "a", odd, MPI_CHAR, &status), is_of_count);
  EXPECT_THAT(MPI_File_write_ordered(file, "a", odd, MPI_CHAR, &status), is_of_count);
  MPI_File_iwrite_at_all(file, odd, "a", 1, MPI_CHAR, &request);
  EXPECT_THAT(MPI_Wait(&request, &status), is_of_argument);
  EXPECT_THAT(MPI_File_set_size(file, odd), is_of_argument);
  EXPECT_THAT(contents<char>(), testing::IsEmpty());
}

TEST_F(Files, ASyncDoesNotSucceedOverAnUnfinishedWrite) {
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  MPI_File_iwrite_at_all(file, rank_in(), "a", 1, MPI_CHAR, &request);
  if (const int code = MPI_File_sync(file); code != MPI_SUCCESS) {
    EXPECT_THAT(code, IsError(MPI_ERR_FILE_IN_USE, "under way"));
  } else {
    MPI_Offset bytes = 0;
    MPI_File_get_size(file, &bytes);
    EXPECT_EQ(bytes, size_of());
  }
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
}

TEST_F(Files, AFullDiskFailsOnEveryRank) {
  MPI_File full = MPI_FILE_NULL;
  open("/dev/full", MPI_MODE_WRONLY, full);
  const auto is_full = IsError(MPI_ERR_NO_SPACE, "/dev/full");
  const int own = rank_in();
  EXPECT_THAT(MPI_File_write_at_all(full, own, "a", 1, MPI_CHAR, &status), is_full);
  MPI_File_iwrite_all(full, "a", own == 0 ? 1 : 0, MPI_CHAR, &request);
  EXPECT_THAT(MPI_Wait(&request, &status), is_full);
  EXPECT_EQ(MPI_File_close(&full), MPI_SUCCESS);
}

}  // namespace
