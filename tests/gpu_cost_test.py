"""Holds the counts of linreg_gpu_cost, and never its times, to their budgets. The argument is the program."""

import json
import subprocess
import sys
import unittest

PROGRAM = sys.argv.pop(1)
ROWS = json.loads(subprocess.run([PROGRAM, "--json"], check=True, capture_output=True).stdout)


class Budgets(unittest.TestCase):
    def each(self, *calls):
        """The rows of these calls, each with the bytes that crossed the bus."""
        self.assertLessEqual(set(calls), {row["call"] for row in ROWS})
        return [(row, row["bytes_up"] + row["bytes_down"]) for row in ROWS if row["call"] in calls]

    def test_a_fit_waits_twice_and_moves_only_vectors(self):
        for row, moved in self.each("fit", "fit_with_mask", "fit_with_ridge"):
            self.assertLessEqual(row["waits"], 2, row)
            self.assertLess(moved, 100_000 + 100 * row["columns"] * (row["targets"] + 1), row)
            self.assertLess(row["launches"], 500, row)

    def test_a_fit_in_low_precision_waits_for_its_trial_and_twice_for_each_step(self):
        for row, moved in self.each("rough_fit"):
            self.assertLessEqual(row["waits"], 5 + 2 * 4, row)
            self.assertLess(moved, 100_000 + 600 * row["columns"], row)
            self.assertLess(row["launches"], 500, row)

    def test_a_kept_factor_waits_once_and_moves_only_vectors(self):
        for row, moved in self.each("kept_solve"):
            self.assertEqual(row["waits"], 1, row)
            self.assertLess(moved, 1000 + 16 * (row["columns"] + 3) * (row["targets"] + 1), row)
            self.assertLess(row["launches"], 12 if row["targets"] == 1 else 120, row)

    def test_a_queued_solve_only_launches(self):
        for row, moved in self.each("queued_solve"):
            self.assertEqual((row["waits"], row["allocations"], moved), (0, 0, 0), row)
            # A step of refinement is 8 more. The made-up factors of the wide cases ask for up to two.
            self.assertLessEqual(row["launches"], 130 if row["targets"] > 1 else 13 + 16 * (row["columns"] > 8), row)

    def test_a_gradient_waits_once(self):
        for row, moved in self.each("gradient"):
            self.assertEqual(row["waits"], 1, row)
            self.assertLessEqual(moved, 16 * (row["columns"] + 3) * row["targets"], row)

    def test_a_queued_gradient_or_prediction_only_launches(self):
        for row, moved in self.each("queued_gradient", "queued_predict"):
            self.assertEqual((row["waits"], row["allocations"], moved), (0, 0, 0), row)
            if row["targets"] == 1:
                self.assertLessEqual(row["launches"], 5 if row["call"] == "queued_gradient" else 3, row)

    def test_a_ridge_search_moves_less_than_one_square_matrix(self):
        for row, moved in self.each("ridge_folds", "leave_one_out"):
            self.assertLess(moved, 8 * max(row["columns"], 512) ** 2, row)

    def test_a_penalty_for_each_target_moves_only_vectors(self):
        for row, moved in self.each("search_targets", "given_penalties"):
            self.assertLess(moved, 50 * row["columns"] * row["targets"], row)
            self.assertLessEqual(row["waits"], 10, row)

    def test_a_lasso_or_bounds_bring_one_square_matrix_to_the_host_for_each_fold(self):
        for row, moved in self.each("lasso", "lasso_folds", "bounded"):
            folds = 5 if row["call"] == "lasso_folds" else 1
            self.assertLess(moved, folds * (100_000 + 300 * row["columns"] + 8 * row["columns"] ** 2), row)
            self.assertLessEqual(row["waits"], 2 if folds == 1 else 4 * folds, row)

    def test_groups_move_a_label_and_a_start_for_each_group_and_nothing_for_a_row(self):
        for row, moved in self.each("groups"):
            self.assertLess(moved, 1000 + 100 * row["columns"] + 16 * row["rows"] / 64, row)

    def test_statistics_move_only_the_squares_that_the_summary_holds(self):
        for row, moved in self.each("summarize", "hc3"):
            squares = 1 if row["call"] == "summarize" else 6
            self.assertLess(moved, 100_000 + 200 * row["columns"] + 8 * squares * row["columns"] ** 2, row)
            self.assertLessEqual(row["waits"], 5 if row["call"] == "summarize" else 9, row)

    def test_newey_west_moves_nothing_for_a_row(self):
        for row, moved in self.each("newey_west"):
            self.assertLess(row["waits"], 80, row)  # One for each chunk of scores.
            self.assertLess(moved, row["waits"] * (1000 + 8 * row["columns"] * (row["columns"] + 500)), row)

    def test_rolling_fits_move_only_their_records(self):
        for row, moved in self.each("rolling"):
            self.assertLess(moved, 10_000 + row["rows"] * (8 * (row["columns"] + 4) + 2), row)
            self.assertLessEqual(row["waits"], 5, row)
            self.assertLess(row["launches"], 20, row)

    def test_absorbing_moves_four_bytes_for_a_label_and_the_means_of_each_level(self):
        for row, moved in self.each("absorb"):
            levels = row["rows"] / 4096
            self.assertLess(moved, 100_000 + 8 * row["rows"] + 16 * (row["columns"] + 1) * levels, row)
            self.assertLessEqual(row["waits"], 16, row)
            self.assertLess(row["launches"], 100, row)

    def test_mini_batches_do_not_wait_for_their_steps(self):
        for row, moved in self.each("mini_batch_epoch"):
            self.assertLessEqual(row["waits"], 4, row)
            # The order of the batches, which have 1,024 rows, and a few vectors.
            self.assertLess(moved, 8 * row["rows"] / 1024 + 200 * row["columns"], row)

    def test_fused_passes_take_no_more_launches_for_more_rows(self):
        for call, most in (("hc3", 60), ("leave_one_out", 120), ("mini_batch_epoch", 25)):
            for columns in (32, 128):
                many, few = (row for row, _ in self.each(call) if row["columns"] == columns)
                self.assertEqual(many["rows"], 8 * few["rows"])
                self.assertEqual(many["launches"], few["launches"], many)
                self.assertLess(many["launches"], most, many)

    def test_a_sparse_call_waits_once_more_for_its_check_and_moves_only_vectors(self):
        for row, moved in self.each("sparse_fit", "sparse_gradient"):
            # A fit also waits for its shifts, which say what to fill in.
            self.assertLessEqual(row["waits"], 4 if row["call"] == "sparse_fit" else 2, row)
            self.assertLess(moved, 100_000 + 200 * row["columns"], row)
            self.assertLess(row["launches"], 100, row)

    def test_a_warm_call_allocates_only_a_result_that_stays_on_the_device(self):
        for row in ROWS:
            self.assertEqual(row["allocations"], 1 if row["call"] == "groups" else 0, row)

    def test_the_table_has_a_line_for_each_call(self):
        lines = subprocess.run([PROGRAM], check=True, capture_output=True, text=True).stdout.splitlines()
        self.assertEqual(lines[0].split(), list(ROWS[0]))
        self.assertEqual([line.split()[0] for line in lines[1:]], [row["call"] for row in ROWS])


if __name__ == "__main__":
    unittest.main()
