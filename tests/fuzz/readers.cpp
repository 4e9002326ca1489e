// A libFuzzer harness for everything that linreg parses. The first byte chooses the reader. See scripts/fuzz.
#include <cstdint>
#include <cstdio>

#include "base/archive.hpp"
#include "base/checksum.hpp"
#include "cli/failure.hpp"
#include "cli/libsvm.hpp"
#include "cli/model_file.hpp"

namespace linreg::cli {
namespace {

File in_memory(std::string& bytes) {
  return {fmemopen(bytes.data(), bytes.size(), "rb"), [](std::FILE* open) { (void)std::fclose(open); }};
}

/// Text or .npy. The bits of `choice` turn options on.
void read_table(std::string bytes, unsigned choice) {
  const File file = in_memory(bytes);
  Form form;
  if ((choice & 1) != 0) form.header = (choice & 2) != 0;
  form.skip = form.skip_footer = choice >> 2 & 1;
  form.keep_empty_rows = (choice & 8) != 0;
  if ((choice & 64) != 0) form.missing = {"-999,none"};
  if ((choice & 128) != 0) form.decimal = ',';
  Roles roles;
  if ((choice & 16) != 0) roles.labels = "x1";
  if ((choice & 32) != 0) roles.categorical = {"x2"};
  const Design design = Dataset(*open_table(file, form), roles).design(true);
  if (design.x.cols <= 16) (void)summarize(design.x, design.y);
}

/// On a table with numbers of either sign, text, codes, a gap and awkward names.
void read_formula(const std::string& text) {
  std::string table = "y,a,b,g,h,k,x y,é.1\n1,2,-3,u,p,1,4,1\n2,NA,0,v,p,2,1,2\n4,1,5,w,q,1,2,4\n3,7,1e300,u,q,2,9,3\n";
  Roles roles;
  roles.formula = text;
  const Design design = Dataset(*open_table(in_memory(table), {}), roles).design(true);
  if (design.x.cols <= 16) (void)summarize(design.x, design.y);
}

void read_model(std::string_view text) {
  const SavedModel model = from_model_file(text);
  const std::vector<double> x(model.summary.coefficients.size() / model.targets.size(), 1.0);
  std::vector<double> out(2 * model.targets.size());
  intervals(row_major(x.data(), 1, std::ssize(x)), model.summary, Interval::prediction, 0.9,
            row_major(out.data(), 1, std::ssize(out)));
}

/// With its checksum mended, or hardly any input would get past that.
void read_checkpoint(std::string_view text) {
  const auto given = std::as_bytes(std::span(text));
  Bytes bytes(given.begin(), given.end() - std::min<Index>(8, std::ssize(given)));
  write(bytes, checksum(bytes));
  (void)Accumulator::load(bytes).summarize();
}

}  // namespace
}  // namespace linreg::cli

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  if (size < 2) return 0;
  const std::string rest(data + 1, data + size);
  if (data[0] == 'm') {
    linreg::cli::read_model(rest);
  } else if (data[0] == 's') {
    const linreg::cli::File empty(std::tmpfile(), std::fclose);
    (void)linreg::cli::read_libsvm({empty, rest, true}, {{"x1"}, {"x7"}});
  } else if (data[0] == 'f') {
    linreg::cli::read_formula(rest);
  } else if (data[0] == 'c') {
    linreg::cli::read_checkpoint(rest);
  } else {
    linreg::cli::read_table(rest, data[0]);
  }
  return 0;
} catch (const linreg::cli::Failure&) {
  return 0;
} catch (const linreg::Error&) {
  return 0;
}
