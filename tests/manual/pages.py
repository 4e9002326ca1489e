"""The manual's pages and their snippets. docs/contributing.md says how each kind of snippet is tested."""

import difflib
import math
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n", re.MULTILINE | re.DOTALL)

# The one exemption. A test cannot run a shell block that installs, builds, tests or times linreg itself.
NOT_RUN = re.compile(
    r"(?m)^(\w+=\S+ )*(sudo|pip|spack|micromamba|git|cmake|ctest|pytest|scripts/|python bench/|build\S*/bin/\w+_\w+)"
)

# Processors sum in different orders, so numbers that are printed in full agree only to the accuracy contract.
CONTRACT = 1e-11
NUMBER = re.compile(r"(\d+\.\d+(?:e[-+]\d+)?)")


@dataclass
class Snippet:
    page: Path
    line: int
    language: str
    code: str
    output: str | None = None

    def __str__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    @property
    def file(self) -> str | None:
        """The file that a comment on the first line names, if it holds nothing else."""
        named = re.match(r"(?://|!|#) ([\w/]+\.[\w.]+)\n", self.code)
        return named[1] if named else None

    @property
    def kind(self) -> str:
        if self.file:
            return "excerpt" if "/" in self.file else "program"
        return "not run" if self.language == "sh" and NOT_RUN.search(self.code) else self.language

    def check_output(self, printed: str) -> None:
        if self.output is not None and not agree(self.output, printed):
            changes = difflib.unified_diff(self.output.splitlines(), printed.splitlines(), "shown", "printed", n=99)
            raise AssertionError("\n".join([f"{self} does not print what it shows", *changes]))


def agree(shown: str, printed: str) -> bool:
    ours, theirs = NUMBER.split(shown), NUMBER.split(printed)
    numbers = zip(map(float, ours[1::2]), map(float, theirs[1::2]))
    return ours[::2] == theirs[::2] and all(math.isclose(a, b, rel_tol=CONTRACT) for a, b in numbers)


def snippets_of(page: Path) -> list[Snippet]:
    """A block of `text` straight after a snippet is its output."""
    text, end = page.read_text(), 0
    found: list[Snippet] = []
    for block in FENCE.finditer(text):
        if block[2] == "text" and found and not text[end : block.start()].strip():
            found[-1].output = block[3]
        else:
            code = re.sub(f"(?m)^{block[1]}", "", block[3])
            found.append(Snippet(page, text.count("\n", 0, block.start(3)) + 1, block[2], code))
        end = block.end()
    return found


def snippets(*kinds: str) -> list[Snippet]:
    return [each for page in PAGES for each in snippets_of(page) if each.kind in kinds]
