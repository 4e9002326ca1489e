// What every public call on rows does first: it checks the problem, finds the hardware, and joins the other ranks.
#pragma once

#include "api/options.hpp"
#include "data/checks.hpp"
#include "data/row_passes.hpp"

namespace linreg {

/// The options that must be the same on all ranks.
template <class T>
Bytes shared_options(const T& options) {
  Bytes bytes;
  for_each_option(options, [&]<class Value>(const char* /*name*/, const Value& value) {
    if constexpr (!kIsLocalOption<Value>) write(bytes, value);
  });
  return bytes;
}

struct Call {
  const MatrixView& x;
  const MatrixView& y;
  const Options& options;
  Work work;
  /// Whatever else must be the same on all ranks.
  std::function<Bytes()> settings = [] { return Bytes(); };
  std::optional<Labels> labels{};
  /// As for RowPasses.
  std::span<const Responder> model_passes{};

  void open(std::optional<LocalPasses>& local) const {
    const Rows rows = checked_problem(x, y, options, options.team != nullptr);
    if (labels) check_labels(*labels, rows.count());
    local.emplace(options.device, rows, work, MatrixView{}, labels.value_or(Labels{}));
  }
};

/// Returns `body(passes)`, on every rank if there is a team.
template <class Body>
auto run(const Call& call, Body body) {
  return guarded([&] {
    std::optional<LocalPasses> local;
    if (call.options.team == nullptr) {
      call.open(local);
      RowPasses passes(*local);
      return body(passes);
    }
    const auto open = [&] {
      call.open(local);
      return to_bytes(shared_options(call.options), call.settings());
    };
    RowPasses passes(*call.options.team, local, open, call.model_passes);
    using Answer = decltype(body(passes));
    const Bytes bytes = passes.lead_or_serve([&] { return to_bytes(body(passes)); });
    auto answer = Reader(bytes).take<Answer>();
    answer.device = passes.device();
    return answer;
  });
}

}  // namespace linreg
