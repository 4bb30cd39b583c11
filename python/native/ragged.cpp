// The ranks agree on the dtype and on every axis but the first. They exchange their lengths, and
// then the data. The lengths go even to a rank that has passed `out`, since the others cannot know
// that it has.
#include "ragged.h"

#include <fmt/format.h>

#include <numeric>

#include "collective.h"

namespace troupe::python {
namespace {

using Lengths = std::vector<std::int64_t>;

Buffer buffer_of(const Lengths& lengths) { return std::as_bytes(std::span(lengths)); }

std::int64_t length_of(const Array& array) { return array.metadata().shape.lengths().front(); }

Metadata with_length(Metadata metadata, std::int64_t length) {
  metadata.shape.set_first_axis(length);
  return metadata;
}

void require_first_axis(const Array& array, std::string_view noun) {
  if (array.metadata().shape.lengths().empty())
    fail(ErrorClass::argument, "{} has shape (), but must have a first axis; reshape it to (1,)",
         noun);
}

// Fills `arrays` from a list that has one for each rank, all alike but for their first axes.
void take_parts(std::list<Array>& arrays, Any list, Array::Use use, std::string_view noun,
                int count) {
  const nb::tuple items(list);  // Reading an array runs Python code, which could change a list.
  if (items.size() != static_cast<std::size_t>(count)) {
    fail(ErrorClass::argument, "{} has {} parts, but must have one for each of the {} ranks", noun,
         items.size(), count);
  }
  for (const nb::handle item : items) {
    const std::string name = fmt::format("{}[{}]", noun, arrays.size());
    const Array& part = arrays.emplace_back(item, use);
    require_first_axis(part, name);
    const Metadata& first = arrays.front().metadata();
    if (with_length(first, length_of(part)).fits(part.metadata())) continue;
    fail(ErrorClass::argument,
         "{} is a {} and {}[0] a {}, but parts may differ only in the length of their first axis",
         name, part.metadata().describe(), noun, first.describe());
  }
}

// `how` completes the description of the arguments, and keeps this form from matching the other.
template <typename Start>
nb::object run_ragged(Request& request, Form form, const char* name, std::string_view how,
                      const Metadata& part, const Start& start) {
  const std::function<std::string()> describe = [&part, &how] {
    const std::span rest = part.shape.lengths().subspan(1);
    return fmt::format("{} arrays of shape (any,{}{}) {}", part.dtype->name,
                       rest.empty() ? "" : " ", fmt::join(rest, ", "), how);
  };
  CallSignature signature = signature_for(name);
  signature.call += number_for(how);
  signature.set_described_data(with_length(part, 0).hash(), describe);
  return run_collective(request, form, signature, start);
}

Task concatenate(Request& request, Team team) {
  Lengths lengths(static_cast<std::size_t>(team.size()));
  const std::int64_t own_length = length_of(*request.input);
  Operation sizes{.collective = Collective::allgather,
                  .input = {&own_length, sizeof own_length},
                  .output = buffer_of(lengths)};
  co_await perform(request, team, std::move(sizes));
  if (team.has_failed()) co_return;

  const Metadata& own = request.input->metadata();
  const Metadata whole = with_length(own, std::reduce(lengths.begin(), lengths.end()));
  if (!request.output) co_await request.allocate(whole);
  if (team.has_failed()) co_return;
  if (!request.output->metadata().has_size_of(whole)) {
    fail(ErrorClass::not_same,
         "out is a {}, but the ranks' arrays make a {}; leave out= off, or pass one of that size",
         request.output->metadata().describe(), whole.describe());
  }
  Operation operation = operation_on(request, Collective::allgather);
  operation.parts = std::make_unique<collectives::Parts>();
  std::vector<std::size_t>& starts = operation.parts->starts;
  const std::size_t row_bytes = with_length(own, 1).bytes();
  starts.push_back(0);
  for (const std::int64_t length : lengths)
    starts.push_back(starts.back() + static_cast<std::size_t>(length) * row_bytes);
  co_await perform(request, team, std::move(operation));
}

Task exchange_parts(Request& request, Team team) {
  Lengths sent;
  for (const Array& part : request.input_parts) sent.push_back(length_of(part));
  Lengths received(sent.size());
  Operation sizes{
      .collective = Collective::alltoall, .input = buffer_of(sent), .output = buffer_of(received)};
  co_await perform(request, team, std::move(sizes));
  if (team.has_failed()) co_return;

  std::vector<Metadata> wanted;
  for (const std::int64_t length : received)
    wanted.push_back(with_length(request.input_parts.front().metadata(), length));
  if (request.output_parts.empty()) co_await request.allocate_parts(wanted);
  if (team.has_failed()) co_return;

  Operation operation = operation_on(request, Collective::alltoall);
  operation.parts = std::make_unique<collectives::Parts>();
  collectives::Pattern& listed = operation.parts->listed;
  for (int rank = 0; const Array& part : request.input_parts)
    listed.sends.push_back({rank++, part.buffer});
  for (int rank = 0; const Array& part : request.output_parts) {
    if (const Metadata& due = wanted[static_cast<std::size_t>(rank)]; !part.metadata().fits(due)) {
      fail(ErrorClass::not_same,
           "out[{}] is a {}, but rank {} sends a {}; leave out= off, or pass parts that fit", rank,
           part.metadata().describe(), rank, due.describe());
    }
    listed.receives.push_back({rank++, part.buffer});
    listed.is_in_place |= std::ranges::any_of(
        request.input_parts, [&](const Array& input) { return input.overlaps(part); });
  }
  co_await perform(request, team, std::move(operation));
}

}  // namespace

nb::object allgather_ragged(Form form, Self self, Any x, Any out, Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  const Array& own = request->input.emplace(x, Array::Use::input);
  require_first_axis(own, "x");
  request->may_allocate = out.is_none();
  request->template_array = nb::borrow(x);
  if (!out.is_none()) request->output.emplace(out, Array::Use::output);
  return run_ragged(*request, form, "allgather", "with concat=True", own.metadata(),
                    [&running = *request](const Team& team) { return concatenate(running, team); });
}

nb::object alltoall_ragged(Form form, Self self, Any parts, Any out, Timeout timeout) {
  const auto request = new_collective(form, self, timeout);
  const int count = self->members.size();
  take_parts(request->input_parts, parts, Array::Use::input, "x", count);
  const Array& first = request->input_parts.front();
  request->may_allocate = out.is_none();
  request->template_array = nb::borrow(first.object());
  if (!out.is_none()) {
    if (!is_list_of_parts(out)) {
      fail(ErrorClass::type, "out is of type {}, but must be a list of arrays, as x is",
           nb::inst_name(out).c_str());
    }
    take_parts(request->output_parts, out, Array::Use::output, "out", count);
  }
  request->make_result = [&done = *request, given = nb::borrow(out)]() -> nb::object {
    if (!given.is_none()) return given;
    nb::list results;
    for (const Array& part : done.output_parts) results.append(part.result());
    return results;
  };
  return run_ragged(
      *request, form, "alltoall", "in a list", first.metadata(),
      [&running = *request](const Team& team) { return exchange_parts(running, team); });
}

}  // namespace troupe::python
