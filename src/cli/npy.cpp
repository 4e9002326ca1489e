// NumPy's .npy files, mapped and used as they lie.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>

#include "base/views.hpp"
#include "cli/failure.hpp"
#include "cli/table.hpp"

namespace linreg::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestHeader = 65535;

/// What follows a key of the header's Python dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  std::size_t at = header.find(key);
  if (at != std::string_view::npos) at = header.find_first_not_of("'\": ", at + key.size());
  if (at == std::string_view::npos) fail(Status::bad_data, "the .npy header has no {}", key);
  return header.substr(at);
}

std::vector<Index> shape_of(std::string_view header) {
  std::string_view rest = value_of(header, "shape");
  rest = rest.substr(0, rest.find(')'));
  std::vector<Index> shape;
  for (std::size_t at = 0; (at = rest.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(rest.data() + at, rest.data() + rest.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) fail(Status::bad_data, "the .npy header has a bad shape");
    at = end - rest.data();
  }
  return shape;
}

class Npy final : public Source {
 public:
  Npy(const File& file, std::string head, const Form& form) : missing_(form.missing, '.') {
    append_from(file, 12 + kLongestHeader - head.size(), head);
    if (head.size() < 12) fail(Status::bad_data, "the .npy file ends inside its header");
    const auto byte = [&](std::size_t at) { return std::size_t{static_cast<unsigned char>(head[at])}; };
    if (byte(6) < 1 || byte(6) > 3) fail(Status::bad_data, "the .npy file has the unknown version {}", byte(6));
    const std::size_t start = byte(6) == 1 ? 10 : 12;
    const std::size_t end = start + (byte(8) | byte(9) << 8 | (byte(6) == 1 ? 0 : byte(10) << 16 | byte(11) << 24));
    if (end > head.size()) fail(Status::bad_data, "the .npy header is cut short or over {} bytes", kLongestHeader);
    describe(std::string_view(head).substr(start, end - start));
    if (end % size_of(values_.type) != 0) fail(Status::bad_data, "the .npy header has a bad length");

    std::size_t size = size_of_file(file);
    if (size > 0) {
      storage_ = map(file, size);
    } else {  // A pipe.
      Spool spool;
      for (; !head.empty(); head.clear(), append_from(file, 1 << 20, head)) {
        spool.append(std::as_bytes(std::span(head)));
        size += head.size();
      }
      storage_ = spool.finish();
    }
    const auto rows = static_cast<Index>((size - end) / bytes_per_row(values_));
    if (rows < values_.rows)
      fail(Status::bad_data, "the .npy file is cut short: it holds {} of {} rows", rows, values_.rows);
    if (size - end > static_cast<std::size_t>(values_.rows * bytes_per_row(values_))) {
      fail(Status::bad_data, "the .npy file goes on after its {} rows: it may hold several arrays", values_.rows);
    }
    values_.data = static_cast<const char*>(storage_.get()) + end;
    for (Index j = 1; j <= values_.cols; ++j) names_.push_back(fmt::format("x{}", j));
  }

  [[nodiscard]] const std::vector<std::string>& names() const override { return names_; }
  [[nodiscard]] bool has_header() const override { return false; }

  Table read(const std::vector<Request>& requests) override {
    Table table{{}, values_, storage_};
    for (const Request& request : requests) table.columns.push_back({names_[request.column], request.column, true});
    table.missing = missing_;
    if (!missing_.texts().empty() || std::ranges::any_of(requests, &Request::as_text)) recode(requests, table);
    return table;
  }

 private:
  void describe(std::string_view header) {
    const std::string_view descr = value_of(header, "descr");
    const std::string_view type = descr.substr(0, descr.find_first_of("'\""));
    const std::string native = std::endian::native == std::endian::little ? "<" : ">";
    // The bfloat16 of ml_dtypes is saved as two opaque bytes that have an order, which NumPy's own void type lacks.
    const std::map<std::string, ElementType, std::less<>> types{
        {native + "f8", ElementType::f64},  {native + "f4", ElementType::f32}, {native + "f2", ElementType::f16},
        {native + "V2", ElementType::bf16}, {"|i1", ElementType::i8},          {"|u1", ElementType::u8}};
    const auto known = types.find(type);
    if (known == types.end()) {
      fail(Status::bad_data, "the array has the type {}, not a float, int8 or uint8: save it with .astype(float)",
           in_quotes(type));
    }
    const std::vector<Index> shape = shape_of(header);
    if (shape.size() != 2) fail(Status::bad_data, "the array has {} dimensions, not 2", shape.size());
    if (shape[0] == 0 || shape[1] == 0) fail(Status::bad_data, "the array is empty");
    if (shape[1] > kMostColumns) fail(Status::bad_data, "the array has over {} columns", kMostColumns);
    const bool fortran = value_of(header, "fortran_order").starts_with("True");
    values_ = {nullptr,  known->second,          Memory::host,          shape[0],
               shape[1], fortran ? 1 : shape[1], fortran ? shape[0] : 1};
  }

  /// Copies the requested columns, with the indices of levels in those wanted as text, and NaN for missing codes.
  void recode(const std::vector<Request>& requests, Table& table) const {
    with_float_type(values_.type, [&](auto type) {
      using T = decltype(type);
      std::vector<std::map<T, T>> codes(requests.size());
      std::vector<T> row(requests.size());
      Spool spool;
      for (Index i = 0; i < values_.rows; ++i) {
        for (std::size_t j = 0; j < row.size(); ++j) {
          row[j] = static_cast<T>(element(values_, i, requests[j].column));
          if (missing_.has_number(row[j], values_.type)) row[j] = NAN;
          Column& column = table.columns[j];
          if (!requests[j].as_text || std::isnan(row[j]) || column.too_many_levels) continue;
          const auto [entry, fresh] = codes[j].try_emplace(row[j], static_cast<T>(codes[j].size()));
          if (fresh) column.levels.push_back(fmt::format("{}", row[j]));
          // Past 2^24, f32 cannot hold an index.
          column.too_many_levels = std::ssize(column.levels) > std::min(requests[j].most_levels, Index{1} << 24);
          row[j] = entry->second;
        }
        spool.append(std::as_bytes(std::span(row)));
      }
      table.storage = spool.finish();
      table.values = row_major(static_cast<const T*>(table.storage.get()), values_.rows, std::ssize(row));
    });
    for (Index j = 0; j < std::ssize(requests); ++j) {
      table.columns[j].position = j;
      table.columns[j].has_numbers = !(table.columns[j].has_text = requests[j].as_text);
    }
  }

  MissingCodes missing_;
  std::vector<std::string> names_;
  MatrixView values_;
  std::shared_ptr<const void> storage_;
};

}  // namespace

std::unique_ptr<Source> open_npy(const File& file, std::string head, const Form& form) {
  return std::make_unique<Npy>(file, std::move(head), form);
}

std::unique_ptr<Source> open_table(File file, const Form& form, std::string head) {
  if (head.size() < kMagic.size()) append_from(file, kMagic.size() - head.size(), head);
  return head == kMagic ? open_npy(file, head, form) : open_text(std::move(file), head, form);
}

}  // namespace linreg::cli
