"""What can be checked of the manual without running it: its links, its excerpts, and that no snippet escapes a test."""

import re
import unittest
from pathlib import Path

from pages import FENCE, PAGES, ROOT, snippets, snippets_of

# The kinds that snippets_test.py and python/tests/test_manual.py run, and those that this file checks.
RUN = {"sh", "python", "program", "cpp", "cuda", "c", "fortran", "cmake"}
CHECKED = {"excerpt", "not run"}
LINK = re.compile(r"\]\((?!https?://)([^)#\s]*)(?:#([^)\s]*))?\)")
SOURCE_PATH = re.compile(r"(?<![\w/.-])((?:bench|cmake|docs|examples|include|python|scripts|src|tests)/[\w/.-]*[\w/])")


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(unittest.TestCase):
    def test_each_snippet_is_of_a_kind_that_is_tested(self) -> None:
        for page in PAGES:
            found = snippets_of(page)
            self.assertNotRegex(prose(page), "```|~~~", page)
            for at, snippet in enumerate(found):
                with self.subTest(str(snippet)):
                    self.assertIn(snippet.kind, RUN | CHECKED)
                    if snippet.output is not None:
                        self.assertIn(snippet.kind, ("sh", "python"), "nothing compares this output")
                    if snippet.kind == "program":
                        commands = "".join(later.code for later in found[at:] if later.kind == "sh")
                        self.assertIn(str(snippet.file), commands, "no command runs this program")

    def test_links_lead_to_files_and_headings(self) -> None:
        for page in [*PAGES, ROOT / "CHANGELOG.md"]:
            for path, anchor in LINK.findall(prose(page)):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = (page.parent / path).resolve() if path else page
                    self.assertTrue(target.exists() and target.is_relative_to(ROOT))
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_leads_to_every_page(self) -> None:
        linked = {ROOT / path for path, _ in LINK.findall(prose(PAGES[0]))}
        self.assertEqual(set(PAGES[1:]) - linked, set())

    def test_the_files_that_pages_and_comments_name_exist(self) -> None:
        named = {(page, path) for page in PAGES for path in SOURCE_PATH.findall(page.read_text())}
        for source in (file for folder in ("include", "src") for file in (ROOT / folder).rglob("*.*")):
            named |= {(source, path) for path in re.findall(r"docs/[\w/-]+\.md", source.read_text())}
        # The GPU check writes its results there.
        missing = {(file, path) for file, path in named if not (ROOT / path).exists() and "bench/results" not in path}
        self.assertEqual(missing, set())

    def test_excerpts_are_what_their_files_hold(self) -> None:
        for snippet in snippets("excerpt"):
            with self.subTest(str(snippet)):
                remaining = iter((ROOT / str(snippet.file)).read_text().splitlines())
                for line in (each for each in snippet.code.splitlines()[1:] if each.strip() != "..."):
                    self.assertTrue(any(line.split() == theirs.split() for theirs in remaining), line)


if __name__ == "__main__":
    unittest.main()
