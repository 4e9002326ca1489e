#include "cli/libsvm.hpp"

#include <linreg/sparse.hpp>

#include <charconv>
#include <utility>

#include "cli/cells.hpp"
#include "cli/failure.hpp"

namespace linreg::cli {
namespace {

/// Each index up to the largest has a name and a coefficient. This is as many as feature hashing commonly has.
constexpr std::int32_t kLargestIndex = 1 << 24;
/// So many bytes show the format, and the file is read in pieces of the second size.
constexpr std::size_t kFormatBytes = 1 << 16;
constexpr std::size_t kPieceBytes = 1 << 22;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct Arrays {
  std::vector<double> targets, values;
  std::vector<Index> offsets{0};
  std::vector<std::int32_t> indices;
};

/// Takes the next word off a line. It is empty at the end.
std::string_view take_word(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  const auto* const start = std::ranges::find_if_not(line, is_blank);
  const auto* const end = std::find_if(start, line.end(), is_blank);
  line = {end, line.end()};
  return {start, end};
}

/// Nothing unless it is a whole number from 0 to the largest index.
std::optional<std::int32_t> parse_index(std::string_view text) {
  std::int32_t index = -1;
  const bool is_whole = std::from_chars(text.begin(), text.end(), index).ptr == text.end();
  return is_whole && index >= 0 && index <= kLargestIndex ? std::optional(index) : std::nullopt;
}

double parse_value(std::string_view text) {
  return parse_plain_number(text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text, '.');
}

void add_line(std::string_view line, Index number, Arrays& to) {
  line = line.substr(0, line.find('#'));
  const std::string_view target = take_word(line);
  if (target.empty()) return;
  to.targets.push_back(parse_value(target));
  if (!std::isfinite(to.targets.back()))
    fail(Status::bad_data, "a line of LIBSVM text starts with a finite number, not {}", at_line(target, number));
  for (std::string_view word; !(word = take_word(line)).empty();) {
    if (word.starts_with("qid:")) continue;
    const std::size_t colon = word.find(':');
    const std::optional<std::int32_t> index = parse_index(word.substr(0, colon));
    const double value = colon == std::string_view::npos ? NAN : parse_value(word.substr(colon + 1));
    if (!index || !std::isfinite(value)) {
      fail(Status::bad_data, "a feature is INDEX:VALUE, with an index from 0 to {} and a finite value, not {}",
           kLargestIndex, at_line(word, number));
    }
    to.indices.push_back(*index);
    to.values.push_back(value);
  }
  to.offsets.push_back(std::ssize(to.values));
}

/// Adds the lines that have an end, after the `number` that came before, and returns the rest.
std::string_view add_lines(std::string_view text, Index& number, Arrays& to) {
  if (number == 0 && text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1))
    add_line(text.substr(0, end), ++number, to);
  return text;
}

std::shared_ptr<Arrays> read_arrays(Input& input) {
  auto arrays = std::make_shared<Arrays>();
  Index number = 0;
  std::string& text = input.head;
  for (bool more = true; more; text.erase(0, text.size() - add_lines(text, number, *arrays).size())) {
    more = append_from(input.file, kPieceBytes, text) > 0;
    if (!more) text += '\n';
  }
  if (arrays->targets.empty()) fail(Status::bad_data, "the file has no rows");
  return arrays;
}

Design to_design(const std::shared_ptr<Arrays>& arrays, std::vector<Variable> variables) {
  Design design{.variables = std::move(variables), .targets = {"y"}, .columns_left_out = {}, .storage = arrays};
  design.x = csr(arrays->values.data(), arrays->offsets.data(), arrays->indices.data(), std::ssize(arrays->targets),
                 std::ssize(design.variables), std::ssize(arrays->values));
  design.y = column(std::as_const(arrays->targets));
  return design;
}

/// Whether a line with a feature is well formed, after no more than a few that are not. The reader then names those,
/// where that of tables would make categories of the pairs.
bool starts_as_libsvm(std::string_view head) {
  constexpr int kMostBadLines = 8;
  Index number = 0;
  for (int bad = 0; bad <= kMostBadLines && !head.empty();) {
    // Of a line that the head cuts short, the last word may be too.
    const std::size_t end = std::min(head.find('\n'), head.size() < kFormatBytes / 2 ? head.size() : head.rfind(' '));
    try {
      Arrays found;
      add_lines(std::string(head.substr(0, end)) + '\n', number, found);
      if (!found.values.empty()) return true;
    } catch (const Failure&) {
      ++bad;
    }
    head.remove_prefix(end < head.size() ? end + 1 : head.size());
  }
  return false;
}

}  // namespace

Input recognise(File file, const Form& form) {
  Input input{std::move(file), {}, form.libsvm};
  const bool is_table = form.encoding != Form().encoding || form.separator || form.decimal || form.header ||
                        form.skip > 0 || form.skip_footer > 0 || !form.missing.empty();
  if (is_table && form.libsvm) fail(Status::usage, "--libsvm takes none of the options for the form of a table");
  if (is_table || form.libsvm) return input;
  // Most tables start with a letter, and an array with a byte that no text has.
  append_from(input.file, 1, input.head);
  if (input.head.find_first_of("0123456789+-.# \t\r\n\xEF") != 0) return input;
  append_from(input.file, kFormatBytes, input.head);
  input.is_libsvm = starts_as_libsvm(input.head);
  return input;
}

Design read_libsvm(Input input) {
  const std::shared_ptr<Arrays> arrays = read_arrays(input);
  if (arrays->indices.empty()) fail(Status::bad_data, "no line of the file has a feature");
  const auto [least, largest] = std::ranges::minmax(arrays->indices);
  const std::int32_t base = std::min(least, 1);
  for (std::int32_t& index : arrays->indices) index -= base;
  std::vector<Variable> variables;
  for (std::int32_t index = base; index <= largest; ++index) variables.push_back({fmt::format("x{}", index)});
  return to_design(arrays, std::move(variables));
}

Design read_libsvm(Input input, const std::vector<Variable>& variables) {
  std::vector<std::int32_t> places;
  for (std::size_t j = 0; j < variables.size(); ++j) {
    const std::string_view name = variables[j].column;
    const std::optional<std::int32_t> index = name.starts_with('x') ? parse_index(name.substr(1)) : std::nullopt;
    if (!index || !variables[j].levels.empty())
      fail(Status::bad_data, "LIBSVM text has the numbers x1, x2 and so on, but the model needs {}", in_quotes(name));
    places.resize(std::max<std::size_t>(places.size(), *index + 1), -1);
    places[*index] = static_cast<std::int32_t>(j);
  }
  const std::shared_ptr<Arrays> arrays = read_arrays(input);
  Index unknown = 0;
  for (std::size_t entry = 0; entry < arrays->indices.size(); ++entry) {
    std::int32_t& index = arrays->indices[entry];
    index = index < std::ssize(places) ? places[index] : -1;
    if (index >= 0) continue;
    ++unknown;
    index = 0;
    arrays->values[entry] = 0;
  }
  Design design = to_design(arrays, variables);
  if (unknown > 0)
    design.notes.push_back(
        fmt::format("The model has no term for {} of the file's values, which count as 0.", unknown));
  return design;
}

void check_no_roles(const Roles& roles) {
  if (roles.targets.empty() && roles.features.empty() && roles.categorical.empty() && roles.weights.empty() &&
      roles.labels.empty() && roles.absorb.empty() && !roles.no_features && roles.formula.empty())
    return;
  fail(Status::usage,
       "LIBSVM text has one target and its features, so no option may name a column. To read it as a table, give "
       "--separator");
}

}  // namespace linreg::cli
