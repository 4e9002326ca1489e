// Each version of an accumulator's checkpoint opens. src/api/checkpoint.hpp says how to write the newest sample.
#include <fstream>
#include <nlohmann/json.hpp>

#include "support/place.hpp"

namespace linreg::test::checkpoint_suite {
namespace {

std::filesystem::path path_of(const std::string& name) { return own_data("accumulator-" + name + ".bin"); }

std::vector<std::byte> sample(const std::string& name) {
  std::vector<std::byte> bytes(std::filesystem::file_size(path_of(name)));
  std::ifstream(path_of(name), std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

/// Adds twelve rows with weights from 1 to `heaviest`, and decays after each. Version 0.1 wrote the sample
/// "v1-weighted" from (3, 1), and "v1-decayed" from (1, 0.75).
Accumulator with_rows(int heaviest, double factor, Accumulator stream = Accumulator(1)) {
  for (int i = 0; i < 12; ++i) {
    const double x = i % 5;
    const double y = i * i % 7;
    const double weight = 1 + i % heaviest;
    stream.add(row_major(&x, 1, 1), row_major(&y, 1, 1), row_major(&weight, 1, 1));
    stream.decay(factor);
  }
  return stream;
}

void expect_same_summary(const Accumulator& got, const Accumulator& wanted, double tolerance = 1e-12) {
  EXPECT_LT(relative_error(got.summarize().lower.coefficients, wanted.summarize().lower.coefficients), tolerance);
  EXPECT_LT(relative_error(got.summarize().noise_variance, wanted.summarize().noise_variance), tolerance);
}

struct TeamOfOne final : Team {
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  void send(int /*to*/, std::span<const std::byte> /*message*/) override { FAIL(); }
  std::vector<std::byte> receive(int /*from*/) override { throw std::logic_error("there is no other rank"); }
};

// It holds the worked example six times over, added row by row with the weight 2.
TEST(Checkpoint, TheSampleOfVersion1Opens) {
  const Accumulator rows = Accumulator::load(sample("v1"));
  const Model wanted = to_model(read_json(own_data("worked-example/expected.json")).at("ridge_1"));
  EXPECT_EQ(rows.rows(), 1200);
  EXPECT_EQ(rows.weight(), 2400);
  EXPECT_LT(relative_error(rows.solve({.ridge = 12}).coefficients, wanted.coefficients), 1e-13);
  EXPECT_LT(relative_error(rows.solve({.ridge = 12}).intercepts, wanted.intercepts), 1e-13);
  EXPECT_GT(rows.summarize().std_errors.coefficients[0], 0);  // Even weights need no record of decay.
}

TEST(Checkpoint, Version1KeepsItsErrorsAndSaysThatDecayIsUnknown) {
  Accumulator decayed = Accumulator::load(sample("v1-decayed"));
  Accumulator wanted = with_rows(1, 0.75);
  const Summary got = Accumulator::load(decayed.save()).summarize();
  EXPECT_LT(relative_error(got.coefficients, wanted.solve().coefficients), 1e-13);
  EXPECT_LT(relative_error(got.r_squared, wanted.summarize().r_squared), 1e-12);
  EXPECT_TRUE(has_reason(got.reasons, Reason::unrecorded_decay));
  // The errors allow for decay once those rows have faded.
  expect_same_summary(with_rows(1, 0.1, with_rows(1, 0.5, decayed)), with_rows(1, 0.1, with_rows(1, 0.5, wanted)),
                      1e-9);

  expect_same_summary(Accumulator::load(sample("v1-weighted")), with_rows(3, 1));
}

// It has every part of the format: shared rows and own ones, both decayed.
TEST(Checkpoint, TheSampleOfVersion2Opens) {
  Accumulator wanted = with_rows(3, 0.9);
  TeamOfOne team;
  wanted.merge_across(team);
  wanted = with_rows(2, 0.8, wanted);
  const Accumulator got = Accumulator::load(sample("v2"));
  EXPECT_EQ(got.rows(), 24);
  expect_same_summary(got, wanted);
  expect_same_summary(got, with_rows(2, 0.8, with_rows(3, 0.9)));
}

/// The rows of `with_rows(3, 1)`, with many targets. The sample "v2-targets" holds them as a triangle.
Accumulator with_many_targets(Accumulator stream = Accumulator(1, 33)) {
  for (int i = 0; i < 12; ++i) {
    const double x = i % 5;
    const double weight = 1 + i % 3;
    const Vector y = Vector::NullaryExpr(33, [&](Index t) { return static_cast<double>(i * (i + t) % 7); });
    stream.add(row_major(&x, 1, 1), row_major(y.data(), 1, 33), row_major(&weight, 1, 1));
  }
  return stream;
}

TEST(Checkpoint, ManyTargetsOfVersion2GoOnAsATrapezoid) {
  Accumulator got = Accumulator::load(sample("v2-targets"));
  expect_same_summary(got, with_many_targets());
  got.merge(with_many_targets());
  expect_same_summary(Accumulator::load(got.save()), with_many_targets(with_many_targets()));
  EXPECT_LT(got.save().size(), sample("v2-targets").size() / 3);
}

TEST(Checkpoint, TheSampleOfVersion3Opens) {
  Accumulator wanted = with_many_targets();
  wanted.decay(0.5);
  wanted = with_many_targets(wanted);
  if (std::getenv("LINREG_WRITE_SAMPLE") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    const std::vector<std::byte> bytes = wanted.save();
    std::ofstream(path_of("v3"), std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }
  expect_same_summary(Accumulator::load(sample("v3")), wanted);
}

TEST(Checkpoint, AnyCutOrChangedByteIsRefused) {
  const std::vector<std::byte> whole = sample("v2");
  for (std::size_t at = 0; at < whole.size(); ++at) {
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, "cut short", [&] {
      (void)Accumulator::load(std::span(whole).first(at));
    })) << at;
    std::vector<std::byte> changed = whole;
    changed[at] ^= std::byte{4};
    EXPECT_TRUE(refuses(ErrorCode::invalid_data, "checkpoint", [&] { (void)Accumulator::load(changed); })) << at;
  }
}

}  // namespace
}  // namespace linreg::test::checkpoint_suite
