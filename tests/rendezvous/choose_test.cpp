#include "rendezvous/choose.h"

#include <gmock/gmock.h>

#include <set>

namespace troupe::rendezvous {
namespace {

TEST(Choose, GivesEachProtocolWithItsReason) {
  using enum ProtocolId;
  using enum Route::Distance;
  constexpr Side direct{.is_direct = true};
  constexpr Side strided{};
  constexpr Side exported{.is_direct = true, .is_exported = true};
  constexpr Side on_gpu{.is_on_device = true};
  constexpr Side stoppable{.is_direct = true, .must_be_stoppable = true};
  constexpr std::size_t middling = most_bytes_to_expose_unasked;
  constexpr std::size_t large = middling + 1;

  const auto far = [](Situation situation) {
    situation.is_far = true;
    return situation;
  };
  const auto timed = [](Situation situation) {
    situation.is_cross_memory_quicker = true;
    return situation;
  };

  struct Case {
    Situation situation;
    ProtocolId protocol;
    const char* words;
  };
  const std::vector<Case> cases{
      {{process, large, on_gpu}, local_copy, "the sender is the receiver"},
      {{node, fewest_device_bytes, on_gpu}, device, "on a GPU"},
      {{network, fewest_device_bytes, on_gpu}, device, "on a GPU"},
      {{node, fewest_device_bytes - 1, on_gpu, true}, two_copy, "private"},
      {{node, most_buffered_bytes, exported, true}, single_copy, "can map the send buffer"},
      {{node, most_buffered_bytes, strided, true}, buffered_eager, "fits"},
      {{node, most_buffered_bytes, direct, false, direct, true}, buffered_eager, "fits"},
      {{node, most_buffered_bytes, direct}, two_copy, "cannot wait"},
      {{node, most_buffered_bytes + 1, direct, true}, two_copy, "cannot wait"},
      {{node, fewest_single_copy_bytes - 1, exported, true}, buffered_eager, "fits"},
      {{node, fewest_single_copy_bytes - 1, exported}, single_copy, "can map the send buffer"},
      {far({node, most_buffered_bytes, exported, true}), buffered_eager, "fits"},
      {far({node, large, exported, true}), two_copy, "share no cache"},
      {timed({node, large, direct, false, direct}), cross_memory, "measured quicker"},
      {timed({node, large, direct, false, strided}), two_copy, "private"},
      {timed({node, large, strided, false, direct}), two_copy, "private"},
      {{network, 0, direct}, pipeline, "no payload"},
      {{network, middling, strided}, pipeline, "not contiguous"},
      {{network, fewest_device_bytes - 1, on_gpu}, pipeline, "not contiguous host memory"},
      {{network, middling, stoppable}, pipeline, "closing this world"},
      {{network, large, direct, false, stoppable}, pipeline, "closing this world"},
      {{network, large, direct, false, strided}, pipeline, "unpacks or reduces"},
      // The sender has exposed these already, so the receiver must not choose otherwise.
      {{network, middling, direct, false, strided}, zero_copy, "the send buffer is contiguous"},
      {{network, middling, direct, false, stoppable}, zero_copy, "the send buffer is contiguous"},
      {{network, large, direct, false, direct}, zero_copy, "both buffers"},
      {{network, large, stoppable, false, strided, false, true}, streaming, "the route is TCP"},
      {{network, large, strided, false, direct, false, true}, pipeline, "not contiguous"},
  };
  std::set<std::string_view> names;
  for (int number = 0; const auto& [situation, protocol, words] : cases) {
    SCOPED_TRACE(number++);
    const Choice choice = choose(situation);
    EXPECT_EQ(facts_of(choice.protocol).name, facts_of(protocol).name);
    EXPECT_THAT(std::string(choice.reason), ::testing::HasSubstr(words));
    names.insert(facts_of(protocol).name);
  }
  EXPECT_EQ(names.size(), protocol_count);
}

}  // namespace
}  // namespace troupe::rendezvous
