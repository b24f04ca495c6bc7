#include <gtest/gtest.h>

#include "pullback/base/error.h"
#include "pullback/distributed/pipelining/schedule/csv.h"
#include "pullback/distributed/pipelining/schedule/timeline.h"
#include "pullback/distributed/pipelining/schedule/verify.h"
#include "support/error_message.h"

namespace pullback::pipelining {
namespace {

testing::AssertionResult csv_is_refused(std::string_view text, std::string_view message) {
  return throws_with<ValueError>(message, [&] { schedule_from_csv(text); });
}

std::string as_utf16(std::string_view ascii, bool big_endian) {
  std::string bytes;
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST(VerifySchedule, NamesMissingWork) {
  EXPECT_TRUE(csv_is_refused("0F0,0F1\n1F0", "rank 1 never runs 1F1"));
  EXPECT_TRUE(csv_is_refused("0F0\n1F0,1B0", "rank 0 never runs 0B0 or its halves"));
  EXPECT_TRUE(csv_is_refused("0F0,0I0", "rank 0 never runs 0W0"));
  EXPECT_TRUE(csv_is_refused("0F0\n2F0", "no rank has stage 1"));
}

TEST(VerifySchedule, NamesRepeatedAndMisorderedWork) {
  EXPECT_TRUE(csv_is_refused("0F0,0F0", "rank 0, position 1 (0F0): it repeats the work of 0F0 at position 0"));
  EXPECT_TRUE(csv_is_refused("0F0,0I0,0B0", "position 2 (0B0): it repeats the work of 0I0 at position 1"));
  EXPECT_TRUE(csv_is_refused("0F0,0B0,0W0", "position 2 (0W0): it repeats the work of 0B0 at position 1"));
  EXPECT_TRUE(csv_is_refused("0B0,0F0", "position 0 (0B0): 0F0 must come before it"));
  EXPECT_TRUE(csv_is_refused("0F0,0W0,0I0", "position 1 (0W0): 0I0 must come before it"));
  EXPECT_TRUE(csv_is_refused("0F0\n0F1", "rank 1, position 0 (0F1): stage 0 is already on rank 0"));
}

TEST(VerifySchedule, NamesNumbersOutOfRange) {
  const auto verify_with = [](Action action) { return [=] { verify({1, 1, {{action}}}); }; };
  EXPECT_TRUE(throws_with<ValueError>("(1F0): the stages are 0 to 0", verify_with({1, Pass::forward, 0})));
  EXPECT_TRUE(throws_with<ValueError>("(0F-1): the microbatches are 0 to 0", verify_with({0, Pass::forward, -1})));
}

TEST(VerifySchedule, NamesOnlyTheCycleOfADeadlock) {
  EXPECT_TRUE(csv_is_refused(
      "0F0,0F1,0B0,0B1\n1F0,1B0,1F1,1B1\n2F0,2F1,2I0,2W0,2B1",
      "deadlock: rank 1, position 1 (1B0) waits for 2I0 of rank 2; rank 2, position 1 (2F1) waits for 1F1 of rank 1"));
  EXPECT_TRUE(csv_is_refused("1F0,0F0", "position 0 (1F0) waits for 0F0 later in its own list"));
}

TEST(ScheduleCsv, ReadsFilesAsSpreadsheetsSaveThem) {
  const std::string clean = "0F0,0B0\n1F0,1I0,1W0\n";
  for (const std::string& text : std::vector<std::string>{
           clean, "\xEF\xBB\xBF" + clean, "\xFF\xFE" + as_utf16(clean, false), "\xFE\xFF" + as_utf16(clean, true),
           "0F0,,,0B0\r\n,1F0,1I0,1W0\r\n,,,\r\n\r\n", "0F0,0B0\r1F0,1I0,1W0", "sep=;\n0F0;0B0;\n1F0;1I0;1W0",
           "0f0\t0b0\n\n1f0\t1i0\t1w0", "\"0F0\",\"0B0\",\"\"\n 1F0 , 1I0\xC2\xA0, '1W0'"}) {
    EXPECT_EQ(to_csv(schedule_from_csv(text)), clean) << text;
  }
}

TEST(ScheduleCsv, NamesTheRowAndColumnOfABadCell) {
  for (const char* cell : {"1X0", "F0", "1F", "10", "-1F0", "1F-1", "1F0.5", "1F0 1B0", "1SEND_F0"}) {
    EXPECT_TRUE(csv_is_refused(
        fmt::format("0F0\r\n\r\n,{}", cell), fmt::format("row 3, column 2: '{}' is not an action", cell)));
  }
  EXPECT_TRUE(csv_is_refused(",,\n", "has no actions"));
}

TEST(ScheduleCsv, NamesThePlaceOfBytesThatAreNotText) {
  EXPECT_TRUE(csv_is_refused(as_utf16("0F0", false), "at line 1, column 2, it holds a NUL"));
  EXPECT_TRUE(
      csv_is_refused("0F0\n1F0\xA0", "line 2, column 4, the byte 0xa0 starts no valid character; save it as UTF-8"));
  EXPECT_TRUE(csv_is_refused("0é0", "'0é0' is not an action"));
}

TEST(ScheduleCsv, StatesItsLimits) {
  EXPECT_TRUE(csv_is_refused("99999999999999999999F0", "limit on stages, which is 65536"));
  EXPECT_TRUE(csv_is_refused("0F4294967296", "limit on stages times microbatches, which is 8388608"));
  EXPECT_TRUE(csv_is_refused("0F8000000\n60000F0", "there must be 1 to 139 microbatches"));
  std::string rows;
  for (int rank = 0; rank < 5000; ++rank) rows += fmt::format("{}F0\n", rank);
  EXPECT_TRUE(csv_is_refused(rows, "row 4097 is past the limit on ranks"));
}

TEST(TimelinePictures, SvgEscapesItsTitleAndExplainsOnlyThePassesThatOccur) {
  const std::string svg = to_svg({{{{0, Pass::forward, 0}, 5, 5}}}, "a<b & c\x01");
  EXPECT_NE(svg.find("<title>a&lt;b &amp; c\uFFFD</title>"), std::string::npos);
  EXPECT_NE(svg.find(">forward<"), std::string::npos);
  EXPECT_EQ(svg.find(">backward<"), std::string::npos);
  EXPECT_EQ(svg.find("nan"), std::string::npos);
  EXPECT_TRUE(to_svg({}, "").ends_with("</svg>\n"));
}

TEST(TimelinePictures, PerfettoCountsMicrosecondsFromTheFirstPass) {
  const std::string json =
      to_perfetto({{{{0, Pass::forward, 0}, 100, 100.5}}, {{{1, Pass::input_half, 2}, 100.5, 100.75}}});
  EXPECT_NE(json.find(R"("cat":"input half","dur":250000.0,"name":"1I2","ph":"X","pid":1,"tid":2,"ts":500000.0)"),
            std::string::npos);
}

}  // namespace
}  // namespace pullback::pipelining
