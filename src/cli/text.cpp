// Reads a text table once, a block at a time, with the threads sharing each block.
#include <omp.h>

#include <algorithm>
#include <unordered_map>

#include "base/parallel.hpp"
#include "cli/decoder.hpp"
#include "cli/failure.hpp"
#include "cli/layout.hpp"
#include "cli/progress.hpp"

namespace linreg::cli {
namespace {

constexpr std::size_t kHeadBytes = std::size_t{256} << 10;
constexpr std::size_t kBlockBytes = std::size_t{4} << 20;
constexpr std::size_t kLongestLine = std::size_t{32} << 20;
constexpr std::size_t kSmallestPiece = std::size_t{128} << 10;

/// What has been seen in a column: in one piece of the text, or in all pieces so far.
struct Seen {
  std::string number, text;  // The first of each, and its line.
  std::unordered_map<std::string, Index> codes;
  std::vector<const std::string*> levels;
  bool too_many = false;

  Index code(const std::string& level, Index most) {
    if (too_many) return 0;
    const auto [entry, fresh] = codes.try_emplace(level, std::ssize(levels));
    if (fresh) levels.push_back(&entry->first);
    too_many = std::ssize(levels) > most;
    return entry->second;
  }
};

/// Whole records, and what one thread made of them.
struct Piece {
  std::string_view text;
  Index line;
  std::vector<double> values{};
  std::vector<Seen> seen{};
  bool has_gaps = false;
  Index empty_rows = 0;  // After the last row in `values`, where they are to be kept.
};

std::string at_line(std::string_view cell, Index line) { return fmt::format("{} on line {}", in_quotes(cell), line); }

/// 2.0 is the same code as 2, since a program that writes a column with gaps often adds the zero. A no-break space is
/// a space, since nobody can see the difference.
std::string to_level(std::string_view cell, Notation notation) {
  const bool zero_fraction = cell.size() > 2 && cell.back() == '0' && cell[cell.size() - 2] == notation.decimal;
  std::string level(zero_fraction && parse_number(cell, notation) ? cell.substr(0, cell.size() - 2) : cell);
  for (std::size_t at = 0; (at = level.find("\u00a0", at)) != std::string::npos;) level.erase(at, 1)[at] = ' ';
  return level;
}

class Text final : public Source {
 public:
  Text(File file, std::string head, const Form& form)
      : size_(size_of_file(file)),
        decoder_(std::move(file), std::move(head), form.encoding),
        footer_(form.skip_footer),
        keep_empty_rows_(form.keep_empty_rows) {
    Index lines = 0;
    for (std::size_t bytes = kHeadBytes; more_ && lines < form.skip + 20 && text_.size() < kLongestLine; bytes *= 2) {
      more_ = decoder_.append(bytes, text_, 1);
      line_end_ = text_.find('\n') == std::string::npos && text_.find('\r') != std::string::npos ? '\r' : '\n';
      lines = std::ranges::count(text_, line_end_);
    }
    if (more_ && lines == 0) refuse_long_line();
    const std::size_t whole = more_ ? text_.rfind(line_end_) : text_.size();
    layout_ = find_layout(std::string_view(text_).substr(0, whole), line_end_, form);
    text_.erase(0, layout_.data_start);
    line_ = layout_.data_line;
  }

  [[nodiscard]] const std::vector<std::string>& names() const override { return layout_.names; }

  Table read(const std::vector<Request>& requests) override {
    requests_ = requests;
    seen_.resize(requests.size());
    Progress progress;
    while (more_ || !text_.empty()) {
      if (more_) more_ = decoder_.append(kBlockBytes, text_, line_);
      const std::size_t length = ready_length();
      if (length == 0 && text_.size() > kLongestLine) refuse_long_line();
      std::vector<Piece> pieces = cut(std::string_view(text_).substr(0, length));
      for_each_part(static_cast<int>(pieces.size()), [&](int i) { parse(pieces[i]); });
      for (Piece& piece : pieces) merge(piece);
      text_.erase(0, more_ ? length : text_.size());
      progress.show("MB read", decoder_.bytes_read() / 1'000'000, size_ / 1'000'000);
    }
    if (rows_ == 0) fail(Status::bad_data, "the file has no rows");

    Table table{{}, {}, spool_.finish(), has_gaps_};
    table.values = row_major(static_cast<const double*>(table.storage.get()), rows_, std::ssize(requests));
    for (const Seen& seen : seen_) {
      const Index j = std::ssize(table.columns);
      table.columns.push_back({name(j), j, !seen.number.empty(), !seen.text.empty(), seen.too_many, {}, seen.text});
      for (const std::string* level : seen.levels) table.columns.back().levels.push_back(*level);
    }
    return table;
  }

 private:
  [[nodiscard]] const std::string& name(std::size_t j) const { return layout_.names[requests_[j].column]; }

  [[noreturn]] void refuse_long_line() const {
    fail(Status::bad_data, "the row at line {} is over {} MiB long, or has a quote that is never closed", line_,
         kLongestLine >> 20);
  }

  /// How much of the text can be parsed now: whole records, but not the last few, which may be the footer.
  [[nodiscard]] std::size_t ready_length() const {
    const std::size_t length = more_ ? whole_records(text_, text_.size(), layout_.dialect) : text_.size();
    if (footer_ == 0) return length;
    std::vector<std::size_t> starts;
    for (Records records(std::string_view(text_).substr(0, length), layout_.dialect, 0); records.next();) {
      starts.push_back(records.text().data() - text_.data());
    }
    return std::ssize(starts) > footer_ ? starts[starts.size() - footer_] : 0;
  }

  std::vector<Piece> cut(std::string_view text) {
    std::vector<Piece> pieces;
    for (auto left = std::clamp<std::size_t>(text.size() / kSmallestPiece, 1, omp_get_max_threads()); left > 0;
         --left) {
      const std::size_t length = left == 1 ? text.size() : whole_records(text, text.size() / left, layout_.dialect);
      pieces.push_back({text.substr(0, length), line_});
      line_ += std::ranges::count(pieces.back().text, line_end_);
      text.remove_prefix(length);
    }
    return pieces;
  }

  /// Whether a record is a row of the table, and not a comment. Throws Failure if it is neither.
  [[nodiscard]] bool is_row(const Records& records) const {
    const auto& cells = records.cells();
    const std::size_t width = layout_.names.size();
    const bool fits = cells.size() >= width && std::all_of(cells.begin() + static_cast<Index>(width), cells.end(),
                                                           [](auto cell) { return cell.empty(); });
    if (records.is_misquoted())
      fail(Status::bad_data, "line {} has a quote that is not closed at the end of its cell", records.line());
    if (!fits && cells[0].starts_with('#')) return false;
    if (!fits) {
      fail(Status::bad_data,
           "line {} has {} values, but the table has {} columns: {}. --separator, --skip and --skip-footer say where "
           "the table is",
           records.line(), cells.size(), width, in_quotes(records.text()));
    }
    return true;
  }

  void parse(Piece& piece) const {
    piece.seen.resize(requests_.size());
    piece.values.reserve(piece.text.size() / 6);
    Records records(piece.text, layout_.dialect, piece.line);
    const auto empty_rows = [&] { return keep_empty_rows_ ? records.empty_rows(layout_.names.size() > 1) : 0; };
    Index kept = 0;
    while (records.next()) {
      if (!is_row(records)) continue;
      if (empty_rows() > kept)
        piece.values.resize(piece.values.size() + (empty_rows() - std::exchange(kept, empty_rows())) * requests_.size(),
                            NAN);
      for (std::size_t j = 0; j < requests_.size(); ++j) {
        const Request& request = requests_[j];
        const std::string_view cell = records.cells()[request.column];
        Seen& seen = piece.seen[j];
        const std::optional<double> number = request.as_text ? std::nullopt : parse_number(cell, layout_.notation);
        if (number) {
          if (std::isinf(*number))
            fail(Status::bad_data, "column {} has the infinite value {}", in_quotes(name(j)),
                 at_line(cell, records.line()));
          if (seen.number.empty()) seen.number = at_line(cell, records.line());
          piece.values.push_back(*number);
        } else if (is_missing(cell)) {
          piece.has_gaps = true;
          piece.values.push_back(NAN);
        } else {
          if (seen.text.empty()) seen.text = at_line(cell, records.line());
          const Index code = seen.code(to_level(cell, layout_.notation), request.most_levels);
          piece.values.push_back(static_cast<double>(code));
        }
      }
    }
    piece.empty_rows = empty_rows() - kept;
  }

  void merge(Piece& piece) {
    const std::size_t width = requests_.size();
    for (std::size_t j = 0; j < width; ++j) {
      Seen& all = seen_[j];
      const Seen& part = piece.seen[j];
      if (all.number.empty()) all.number = part.number;
      if (all.text.empty()) all.text = part.text;
      if (!all.number.empty() && !all.text.empty()) {
        fail(Status::bad_data,
             "column {} mixes text ({}) with numbers ({}): correct the file, or see --categorical, --features and "
             "--decimal",
             in_quotes(name(j)), all.text, all.number);
      }
      all.too_many = all.too_many || part.too_many;
      if (part.levels.empty()) continue;
      std::vector<double> codes;
      for (const std::string* level : part.levels)
        codes.push_back(static_cast<double>(all.code(*level, requests_[j].most_levels)));
      for (std::size_t at = j; at < piece.values.size(); at += width) {
        if (!std::isnan(piece.values[at])) piece.values[at] = codes[static_cast<std::size_t>(piece.values[at])];
      }
    }
    has_gaps_ = has_gaps_ || piece.has_gaps;
    for (; waiting_rows_ > 0 && !piece.values.empty(); --waiting_rows_, ++rows_) {
      const std::vector<double> gaps(width, NAN);
      spool_.append(std::as_bytes(std::span(gaps)));
    }
    waiting_rows_ += piece.empty_rows;
    rows_ += static_cast<Index>(piece.values.size() / width);
    spool_.append(std::as_bytes(std::span(piece.values)));
  }

  std::size_t size_;
  Decoder decoder_;
  Index footer_;
  bool keep_empty_rows_;
  std::string text_;  // Decoded, and not yet parsed.
  bool more_ = true;
  char line_end_ = '\n';
  Index line_ = 1;  // On which `text_` starts.
  Layout layout_;

  std::vector<Request> requests_;
  std::vector<Seen> seen_;
  Spool spool_;
  Index rows_ = 0;
  Index waiting_rows_ = 0;  // Empty ones, which count only if another row follows.
  bool has_gaps_ = false;
};

}  // namespace

std::unique_ptr<Source> open_text(File file, std::string head, const Form& form) {
  return std::make_unique<Text>(std::move(file), std::move(head), form);
}

}  // namespace linreg::cli
