#include <gmock/gmock.h>

#include "bootstrap/card.h"
#include "bootstrap/pmi_client.h"
#include "support/errors.h"

namespace troupe {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(ProcessMapping, RepeatsUntilTheRanksRunOut) {
  EXPECT_THAT(pmi::read_process_mapping("(vector,(0,1,3),(1,1,1))", 4), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(pmi::read_process_mapping("(vector,(0,2,1))", 5), ElementsAre(0, 1, 0, 1, 0));
  EXPECT_THAT(pmi::read_process_mapping("(vector,(3,2,2))", 3), ElementsAre(3, 3, 4));
  EXPECT_THAT(pmi::read_process_mapping("(vector,0,(1,1,2),0)", 5), ElementsAre(0, 1, 1, 0, 0));
}

TEST(ProcessMapping, IsEmptyIfMalformed) {
  for (const char* text :
       {"", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(0,2,1),(2,1", "(list,(0,1,1))"})
    EXPECT_THAT(pmi::read_process_mapping(text, 2), IsEmpty()) << text;
}

TEST(Card, SurvivesEncodingButNotTruncation) {
  Card card{.identity = 7, .secret = 9, .cpus = {1, 300}, .network_address = {"a\0b", 3}};
  const std::string bytes = card.encode();
  const Card copy = Card::decode(bytes);
  EXPECT_EQ(std::tie(copy.identity, copy.secret, copy.cpus, copy.network_address),
            std::tie(card.identity, card.secret, card.cpus, card.network_address));
  EXPECT_EQ(copy.encode(), bytes);
  const auto is_refused = testing::fails_with(ErrorClass::other, "same version");
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THAT([&] { Card::decode(bytes.substr(0, size)); }, is_refused) << size;
  EXPECT_THAT([&] { Card::decode("X" + bytes.substr(1)); }, is_refused);
  EXPECT_THAT([&] { Card::decode("x" + bytes); }, is_refused);
}

TEST(Card, IsRefusedIfOfAnotherArchitecture) {
  EXPECT_THAT([] { Card::decode(Card{.architecture = "vax"}.encode()); },
              testing::fails_with(ErrorClass::other, "card is from vax"));
}

TEST(Card, IsRefusedIfDamagedOrOfAnotherVersion) {
  const std::string bytes = Card{.cpus = {1}, .network_address = "address"}.encode();
  const auto is_damaged = testing::fails_with(ErrorClass::other, "is damaged");
  for (std::size_t place = protocol_tag.size(); place < bytes.size(); ++place) {
    std::string damaged = bytes;
    damaged[place] ^= 1;
    EXPECT_THAT([&] { Card::decode(damaged); }, is_damaged) << place;
  }
  for (const int cpu : {-1, most_cpus})
    EXPECT_THAT([&] { Card::decode(Card{.cpus = {0, cpu}}.encode()); }, is_damaged) << cpu;
  EXPECT_THAT([&] { Card::decode("Trp0" + bytes.substr(4)); },
              testing::fails_with(ErrorClass::other, "another version of Troupe (protocol Trp0,"));
}

}  // namespace
}  // namespace troupe
