#include <cmath>
#include <random>

#include "core/config.hpp"
#include "core/half_floats.hpp"
#include "core/json.hpp"
#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

Problem scale_problem(std::string_view text) {
  return Problem::parse(test_ops().at("scale"), text);
}

TEST(Problem, FillsInDefaults) {
  EXPECT_EQ(scale_problem("n=5").to_string(), "n=5,m=5,density=0.12,layout=rows");
}

TEST(Problem, ReadsWhatPeopleType) {
  EXPECT_EQ(scale_problem(" Layout = COLUMNS, N=5,,density=1 ,\r\n"),
            scale_problem("n=5,m=5,density=1.0,layout=columns"));
}

TEST(Problem, NamesTheMistake) {
  const std::vector<std::pair<const char*, const char*>> mistakes = {
      {"", "needs n"},
      {"n", "expected NAME=VALUE"},
      {"n=0", "from 1 to"},
      {"n=1.5", "but is 1.5"},
      {"n=99999999999999999999", "must be an integer"},
      {"n=1,N=2", "given twice"},
      {"n=1,density=1.5", "from 0 to 1"},
      {"n=1,layout=diagonal", "rows or columns"},
      {"n=1,densty=1", "Did you mean 'density'?"}};
  for (const auto& mistake : mistakes) {
    EXPECT_TRUE(fails_with([&] { scale_problem(mistake.first); }, ErrorKind::invalid_argument,
                           {mistake.second}));
  }
}

TEST(Problem, AnyTextIsRefusedOrSurvivesARoundTrip) {
  const std::vector<std::string> pieces = {"n=",   "m=", "density=", "layout=", ",",   ",",
                                           "=",    "1",  "37",       "0.5",     "-",   "e9",
                                           "rows", " ",  "\xff",     "nan",     {'\0'}};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string text = round % 2 == 0 ? "n=8" : "";
    for (auto count = random() % 7; count > 0; --count) text += pieces[random() % pieces.size()];
    std::optional<Problem> problem;
    try {
      problem = scale_problem(text);
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::invalid_argument) << text;
      continue;
    }
    ++accepted;
    ASSERT_EQ(scale_problem(problem->to_string()), *problem) << text;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Config, KeepsItsTypesThroughTextAndJson) {
  const Config config = {{"A", 2}, {"B", 2.0}, {"C", "two"}, {"D", -1e300}};
  EXPECT_EQ(parse_assignments(to_string(config)), config);
  EXPECT_EQ(config_from_json(config_to_json(config)), config);
}

TEST(Space, SaysWhyAConfigIsNotInIt) {
  const Problem problem = scale_problem("n=6");
  const DeviceInfo host = DeviceInfo::typical("host");
  const Space space = problem.op().space(problem, host);
  const auto refuses = [&](const Config& config, const char* reason) {
    return fails_with([&] { space.complete(config, problem.op().default_config(problem, host)); },
                      ErrorKind::invalid_argument, {reason});
  };
  EXPECT_TRUE(refuses({{"ITEM", 2}}, "Did you mean 'ITEMS'?"));
  EXPECT_TRUE(refuses({{"ITEMS", 3}}, "one of 1, 2, 4"));
  EXPECT_TRUE(refuses({{"ITEMS", 4}}, "ITEMS divides n"));
}

TEST(Plan, NestingMovesAddressesAndDependencies) {
  Plan inner;
  const Ref scratch = inner.reserve("scratch", 10);
  inner.add("a", Launch{.arguments = {Ref{0} + 4, scratch + 2}}, {});
  inner.add("b", Launch{.arguments = {ScalarOperand{1}}}, {});

  Plan outer;
  outer.reserve("own", 300);
  outer.add("first", Launch{});
  EXPECT_EQ(outer.append(inner, {Ref{3} + 100, Ref{7}}), (std::vector{1, 2}));
  outer.add("last", Launch{});

  EXPECT_EQ(outer.steps()[1].refs(), (std::vector{Ref{3, 104}, Ref{Ref::kWorkspace, 514}}));
  EXPECT_EQ(std::get<ScalarOperand>(std::get<Launch>(outer.steps()[2].work).arguments[0]).operand,
            7);
  EXPECT_EQ(outer.steps()[2].after, std::vector{0});
  EXPECT_EQ(outer.steps()[3].after, (std::vector{1, 2}));
  EXPECT_EQ(outer.workspace_bytes(), 768);
  EXPECT_TRUE(outer.has_branches());
}

TEST(Source, DigestCoversJustWhatIsIncluded) {
  const auto digest_with = [](const std::string& changed, bool for_host) {
    std::vector<SourceTree::File> files = {
        {"k.cu", "#include \"a/b.h\"\n"},
        {"a/b.h", "  # include \"c.h\"\n#include <a/host/d.h>\n"},
        {"a/c.h", "#include \"k.cu\""},
        {"a/host/d.h", ""},
        {"other.h", ""}};
    for (SourceTree::File& file : files) file.text += file.name == changed ? "\n//" : "";
    return Kernel{std::make_shared<SourceTree>(files), "k.cu", "k"}.source_digest(for_host);
  };
  EXPECT_NE(digest_with("a/c.h", false), digest_with("", false));
  EXPECT_EQ(digest_with("other.h", false), digest_with("", false));
  EXPECT_EQ(digest_with("a/host/d.h", false), digest_with("", false));
  EXPECT_NE(digest_with("a/host/d.h", true), digest_with("", true));
}

TEST(Source, ConstantsCannotBecomeCode) {
  for (const Config& constants : {Config{{"A", "1\n#include <x>"}}, Config{{"A", "1 /*"}},
                                  Config{{"A", "f();"}}, Config{{"A B", 1}}}) {
    EXPECT_TRUE(fails_with(
        [&] {
          Kernel{nullptr, "k.cu", "k", constants}.stub();
        },
        ErrorKind::invalid_argument));
  }
}

TEST(HalfFloats, EveryValueSurvivesAndEveryTieGoesToEven) {
  const auto check = [](auto narrow, auto widen, unsigned infinity) {
    for (unsigned bits = 0; bits + 1 < infinity; ++bits) {
      const float low = widen(bits);
      const float middle = low + (widen(bits + 1) - low) / 2;
      ASSERT_EQ(narrow(-low), bits | 0x8000);
      ASSERT_EQ(narrow(middle), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
    }
    EXPECT_EQ(narrow(INFINITY), infinity);
    EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
  };
  check(narrow_f16, widen_f16, 0x7C00);
  check(narrow_bf16, widen_bf16, 0x7F80);
  EXPECT_EQ(widen_f16(0x7BFF), 65504);
  EXPECT_EQ(widen_f16(1), 0x1p-24F);
}

}  // namespace
}  // namespace hone::test
