#include "catalog/shapes_file.hpp"

#include <fmt/ranges.h>

#include "catalog/csv.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

std::string shapes_in(const std::string& bytes,
                      const std::vector<const Op*>& ops = {&find_op("rwkv7.cmix")}) {
  const TemporaryFolder folder;
  write_file(folder.path() / "shapes", bytes);
  std::string found;
  for (const Problem& problem : read_shapes(folder.path() / "shapes", ops).problems) {
    found += fmt::format("{} {} {} {}; ", problem["batch"], problem["channels"],
                         problem.fraction("density"), problem.choice("dtype"));
  }
  return found;
}

const std::vector<std::string>& spellings() {
  static const std::vector<std::string> kFiles = {
      "batch,channels,density,dtype\n1,4096,0.12,f16\n2,64,0.5,bf16",
      "\uFEFFBatch;CHANNELS; Density ;dtype\r\n1;4.096;0,12;F16\r\n;;;\r\n2;64;50%;BF16\r\n",
      ("sep=;\nShapes, by batch\n\n;batch;channels;density;dtype;notes\n"
       ";;4 096;;;\"a;\nb\"\n;2,0;64;0,5;bf16;\nEnd of list\n"),
      "\"batch\",\"channels\",\"density\",\"dtype\",\r\"1\",\"4,096\",,,\r2.0,64,.5,bf16,\r",
      ("op\tshape\nrwkv7.cmix\tchannels=4096\ntrimul\tn=1\n"
       "RWKV7.CMIX\tbatch=2,channels=64,density=0.5,dtype=bf16\n"),
      "# served\nchannels=4096\n\nbatch=2, channels=64, density=0.5, dtype=bf16\n",
      R"([{"Channels": 4096.0, "dtype": null}, "batch=2,channels=64,density=0.5,dtype=bf16"])",
      "\"channels=4096\";;;\n;;;\nbatch=2;channels=64;density=0.5;dtype=bf16\n",
      R"({"channels": "4096"}
// The second.
{"batch": 2, "channels": 64, "density": 0.5, "dtype": "bf16"}
)",
      R"({"results": [{"op": "rwkv7.cmix", "time_us": 3, "shape": {"channels": 4096}}, {"shape": "batch=2,channels=64,density=.5,dtype=bf16"}]})"};
  return kFiles;
}

TEST(ShapesFile, ReadsAlikeHoweverItWasSaved) {
  std::vector<std::string> files = spellings();
  std::string& wide = files.emplace_back("\xFF\xFE");
  for (const char c : files.front()) wide += {c, '\0'};
  for (const std::string& file : files)
    EXPECT_EQ(shapes_in(file), "1 4096 0.12 f16; 2 64 0.5 bf16; ") << file;
  EXPECT_EQ(shapes_in("op,channels\nrwkv7.wkv,64\n", {}), "1 64 0.12 f16; ");
}

TEST(ShapesFile, MistakesAndDoubtsAreNamed) {
  for (const auto& [file, message] : std::map<std::string, std::string>{
           {"", "no shapes"},
           {"1,4096\n", "no header"},
           {"bacth,channels\n2,64\n", "Did you mean 'batch'"},
           {"channels\n64\n\n65\n", "line 4: rwkv7.cmix: channels must be"},
           {"batch,channels\n1,4,096\n", "it has 3 cells"},
           {"batch,channels\n512.000,64\n", "may mean two things"},
           {"batch,channels\n1.05E+06,64\n", "may have rounded"},
           {"op,channels\nrwkv7.cmx,64\n", "Did you mean 'rwkv7.cmix'"},
           {"[{\"channels\": 64}, 7]", "item 2"},
           {"batch,channels\n#N/A,64\n2,64\n", "line 2: rwkv7.cmix: batch must be"},
           {"batch;channels\n2;64\n#BEZUG!;64\n", "line 3: rwkv7.cmix: batch must be"},
           {"channels,batch\n64,2\nbatch\n64\n", "line 3: rwkv7.cmix: channels must be"},
           {"channels\n64\n#DIV/0!\n", "line 3: rwkv7.cmix: channels must be"},
           {"channels=64\n#REF!\n", "line 2: expected NAME=VALUE"},
           {"channels,note\n64,\"5 inch\n128,b\n", "line 2: a quote opens here and is never"},
           {"channels,note\n64,\"a\n128,b\n192,\"c\n", "line 2: a quote opens here"},
           {R"({"shapes": ["channels=64"], "shapes": ["channels=128"]})", "given twice"},
           {"[{", "not valid JSON"},
           {std::string(9999, '[') + std::string(9999, ']'), "nested more than"},
           {"PK\x03\x04", "Save it as CSV"}}) {
    EXPECT_TRUE(fails_with([&given = file] { shapes_in(given); }, ErrorKind::invalid_argument,
                           {"shapes", message}));
  }
  EXPECT_TRUE(fails_with([] { read_shapes("/dev/zero", {}); }, ErrorKind::invalid_argument,
                         {"over the limit"}));
}

ShapeList trimul_shapes(const std::string& text) {
  return parse_shapes(text, "shapes", {&find_op("trimul")});
}

TEST(ShapesFile, EveryRowGivesAShapeOrAWarning) {
  std::string many = "channels,note\n64,a\n";
  for (int row = 0; row < 30; ++row) many += ",b\n";
  for (const auto& [file, warning] : std::map<std::string, std::string>{
           {"batch,channels\n#2,64\n1,64\n", "1 row behind a #: line 2"},
           {"channels\n64\n# 128\n", "behind a #: line 3"},
           {"channels=64\n# channels=128\n", "behind a #: line 2"},
           {"Sizes\n2,128\nbatch,channels\n1,64\n", "above the header: line 2"},
           {"op,channels\nrwkv7.wkv,64\nrwkv7.cmix,64\n", "for another op: line 2"},
           {"channels,note\n64,\"\n128,\"\n", "inside quotes: line 3"},
           {"channels\n####\n64\n", "behind a #: line 2"},
           {R"([{"channels": 64}, {"note": "soon"}])", "with no shape: item 2"},
           {R"({"shapes": ["channels=64"], "more": ["channels=128"]})", "'more'"},
           {"name,channels\na,64\nTotal,64\n", "of totals: line 3"},
           {many, "30 rows with no shape"}}) {
    const ShapeList list = parse_shapes(file, "shapes", {&find_op("rwkv7.cmix")});
    EXPECT_EQ(list.problems.size(), 1) << file;
    const std::string said = fmt::format("{}", fmt::join(list.warnings, "\n"));
    EXPECT_NE(said.find(warning), std::string::npos) << file << said;
  }
  for (const char* file :
       {"name,batch,channels\n#N/A,1,64\nb,2,128\n", "channels,batch\n64\nchannels,batch\n128,2\n",
        "The \"usual\" ones\nnote\tbatch\tchannels\n5\" disk\t\t64\n\t2\t128\n",
        R"({"shapes": ["channels=64"], "results": [{"shape": "channels=128", "batch": 2}]})"})
    EXPECT_EQ(shapes_in(file), "1 64 0.12 f16; 2 128 0.12 f16; ") << file;
  EXPECT_TRUE(
      trimul_shapes("Sizes in 2026\nn,dim,hidden\n# the usual one\n8,64,64\n").warnings.empty());
}

TEST(ShapesFile, OrdinaryColumnsArePassedOverAndMisspeltOnesRefused) {
  const auto with = [](const std::string& column, const std::string& cell) {
    return std::array{
        fmt::format("{},n,dim,hidden\n{},8,64,64\n", column, cell),
        fmt::format(R"([{{"{}": "{}", "n": 8, "dim": 64, "hidden": 64}}])", column, cell)};
  };
  for (const char* column : {"name", "Note", "notes", "date", "time", "case", "rate", "task", "id",
                             "model", "weight", "gpu", "tag", "size", "late", "share"}) {
    for (const char* cell : {"small", "12", "2026-01-31"}) {
      for (const std::string& file : with(column, cell))
        EXPECT_EQ(trimul_shapes(file).warnings.size(), 1) << file;
    }
  }
  for (const auto& [column, cell] : std::map<std::string, std::string>{{"bacth", "2"},
                                                                       {"Btach", "2"},
                                                                       {"batches", "2"},
                                                                       {"vatch", "2"},
                                                                       {"dtpye", "float16"},
                                                                       {"type", "bf16"},
                                                                       {"acuracy", "fast"},
                                                                       {"directoin", "in"},
                                                                       {"shpae", "batch=2"}}) {
    for (const std::string& file : with(column, cell)) {
      EXPECT_TRUE(
          fails_with([&] { trimul_shapes(file); }, ErrorKind::invalid_argument, {"Did you mean"}))
          << file;
    }
  }
}

TEST(ShapesFile, FuzzedOnesGiveShapesOrAnError) {
  std::mt19937 random(4);
  int read = 0;
  for (int round = 0; round < 10'000; ++round) {
    std::string text = spellings()[round % spellings().size()];
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      const std::string piece = random() % 4 == 0
                                    ? std::string(1, static_cast<char>(random()))
                                    : text.substr(random() % text.size(), random() % 6);
      text.replace(random() % text.size(), random() % 4, piece);
    }
    try {
      read += parse_shapes(text, "fuzz", {&find_op("rwkv7.cmix")}).problems.empty() ? 0 : 1;
    } catch (const Error& error) {
      ASSERT_TRUE(error.kind() == ErrorKind::invalid_argument &&
                  std::string_view(error.what()).starts_with("fuzz"))
          << text;
    }
  }
  EXPECT_GT(read, 300);
}

TEST(Csv, TextStaysText) {
  const std::vector<std::string> cells = {"a,\"b\"\nc", "=1+1", "plain"};
  EXPECT_EQ(CsvReader(csv_line(cells), ',').next().value().cells,
            (std::vector<std::string>{cells[0], "'=1+1", "plain"}));
}

}  // namespace
}  // namespace hone::test
