#include "io/close_runs.h"

#include "data/stretches.h"

namespace troupe::io {
namespace {

// Copying this many unwanted bytes costs about as much as one more system call.
constexpr std::size_t widest_gap_to_sieve = 8192;
// A mapping costs as much as a dozen writes, and each of its pages as much as two.
constexpr std::size_t fewest_runs_to_map = 16;
constexpr std::size_t most_mapped_bytes_per_run = 2048;

std::size_t bytes_in(Bounds span) { return static_cast<std::size_t>(span.extent()); }

bool suits_sieving(const Footprint& footprint) {
  return footprint.run_count > 1 &&
         (bytes_in(footprint.span) - footprint.bytes) / footprint.run_count <= widest_gap_to_sieve;
}

bool suits_mapping(const Footprint& footprint) {
  return footprint.run_count >= fewest_runs_to_map &&
         bytes_in(footprint.span) / footprint.run_count <= most_mapped_bytes_per_run;
}

// The places, in memory that holds the file's bytes from `offset` on.
Buffer within(const std::byte* memory, std::int64_t offset, const Buffer& places) {
  return places.displaced_by(reinterpret_cast<std::ptrdiff_t>(displaced(memory, -offset)));
}

}  // namespace

Footprint::Footprint(const Buffer& places) : bytes(places.size()) {
  for_each_stretch(places, [&](const Stretch& each) {
    span = run_count == 0 ? each.span() : hull(span, each.span());
    run_count += each.count;
  });
}

std::optional<std::size_t> try_to_read_close_runs(const DiskFile& file, const Buffer& places,
                                                  const Buffer& data) {
  const Footprint footprint(places);
  if (!suits_sieving(footprint)) return std::nullopt;
  const Bounds span = footprint.span;
  const auto sieve = std::make_unique_for_overwrite<std::byte[]>(bytes_in(span));
  const std::size_t found = file.read(span.lower, {sieve.get(), bytes_in(span)});
  const std::size_t count =
      found == bytes_in(span)
          ? places.size()
          : bytes_below(places, span.lower + static_cast<std::ptrdiff_t>(found));
  copy(within(sieve.get(), span.lower, places).slice(0, count), data);
  return count;
}

bool try_to_write_close_runs(DiskFile& file, const Buffer& places, const Buffer& data) {
  const Footprint footprint(places);
  const Bounds span = footprint.span;
  if (file.sieves_writes() && suits_sieving(footprint)) {
    const auto sieve = std::make_unique_for_overwrite<std::byte[]>(bytes_in(span));
    const std::span whole(sieve.get(), bytes_in(span));
    std::ranges::fill(whole.subspan(file.read(span.lower, whole)), std::byte{});
    copy(data, within(sieve.get(), span.lower, places));
    file.write(span.lower, whole);
    return true;
  }
  if (!suits_mapping(footprint)) return false;
  const auto mapping = file.try_to_map(span);
  if (mapping) copy(data, within(mapping->pages.get(), mapping->range.lower, places));
  return mapping != nullptr;
}

}  // namespace troupe::io
