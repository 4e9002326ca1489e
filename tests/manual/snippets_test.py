"""Runs the manual's commands and compiled snippets against an install. Run it as snippets_test.py BUILD_FOLDER.

The install gets the emulated CUDA module. The files beside this one hold what the fragments take for granted.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from pages import PAGES, ROOT, Snippet, snippets, snippets_of

BUILD = Path(sys.argv.pop(1)).resolve()
HERE = Path(__file__).resolve().parent
EMULATED = BUILD / "emulated"
PREFIX = Path(tempfile.mkdtemp())

# What stands around a fragment of CMake. FetchContent gets this checkout, and downloads nothing.
SOLVER = "#include <linreg/device.hpp>\nint main() { return !linreg::version(); }\n"
PROJECT = """cmake_minimum_required(VERSION 3.22)
project(solver CXX)
add_executable(solver solver.cpp)
set(url_of_linreg "{root}")
set(FETCHCONTENT_SOURCE_DIR_LINREG "{root}")
set(FETCHCONTENT_FULLY_DISCONNECTED ON)
{code}
target_link_libraries(solver PRIVATE linreg::linreg)
"""


def shell(commands: str, folder: Path) -> str:
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", commands], cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(f"{commands}\n{done.stdout}{done.stderr}")
    return done.stdout


def setUpModule() -> None:
    unittest.addModuleCleanup(shutil.rmtree, PREFIX)
    shell(f"cmake --install . --prefix '{PREFIX}' >/dev/null", BUILD)
    libraries = next(PREFIX.rglob("liblinreg.so")).parent
    shutil.copy(EMULATED / "liblinreg_cuda.so", libraries)
    for name, folders in {
        "PATH": [PREFIX / "bin"],
        "CMAKE_PREFIX_PATH": [PREFIX],
        "PKG_CONFIG_PATH": [libraries / "pkgconfig"],
        "LD_LIBRARY_PATH": [libraries, EMULATED],
        "LIBRARY_PATH": [EMULATED],
        "CPLUS_INCLUDE_PATH": [ROOT / "tests/emulator"],
    }.items():
        os.environ[name] = os.pathsep.join(map(str, [*folders, *filter(None, [os.environ.get(name)])]))


def write_tables(folder: Path) -> None:
    """The files that commands name, and that a reader is meant to replace with their own."""
    draw = random.Random(0)
    labels = {"worker": 20, "firm": 5, "stock": 2}
    for name, columns in {
        "genes.csv": "g1,g2,g3,g4,trait",
        "mixture.csv": "water,oil,salt,signal",
        "returns.csv": "stock,market,fund",
        "wages.csv": "worker,firm,tenure,wage",
        "new_wages.csv": "worker,firm,tenure",
    }.items():
        rows = [
            [str(draw.randrange(labels[each]) if each in labels else draw.random()) for each in columns.split(",")]
            for _ in range(600)
        ]
        (folder / name).write_text("\n".join([columns, *map(",".join, rows)]) + "\n")
    for name in ("train.svm", "test.svm"):
        (folder / name).write_text("".join(f"{draw.random()} {i % 5 + 1}:{draw.random()}\n" for i in range(50)))


def texts_of(plot: Path) -> list[str]:
    return list(ElementTree.parse(plot).getroot().itertext())


class Snippets(unittest.TestCase):
    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=PREFIX))

    def include(self, path: Path, fragments: Iterable[Snippet], form: str) -> None:
        text = "".join(form.format(place=each, line=each.line, page=each.page, code=each.code) for each in fragments)
        self.assertTrue(text, path.name)
        path.write_text(text)

    def test_commands_print_and_draw_what_the_pages_show(self) -> None:
        for page in PAGES:
            folder = self.new_folder()
            (folder / "examples").symlink_to(ROOT / "examples")
            (folder / "build").symlink_to(PREFIX)
            write_tables(folder)
            for snippet in snippets_of(page):
                with self.subTest(str(snippet)):
                    if snippet.kind == "program":
                        (folder / str(snippet.file)).write_text(snippet.code)
                    elif snippet.kind == "sh":
                        snippet.check_output(shell(snippet.code, folder))
            for drawn in folder.glob("*.svg"):
                for shown in (ROOT / "docs").rglob(drawn.name):
                    self.assertEqual(texts_of(drawn), texts_of(shown), shown)

    def run_fragments(self, folder: Path, compiler: str, source: str, parts: str) -> None:
        flags = f"$(pkg-config --cflags --libs {parts} linreg-mpi) -lemulator"
        shell(f"{compiler} -I. '{HERE / source}' {flags} -o fragments && mpiexec -n 2 ./fragments", folder)

    def test_cpp_and_cuda_fragments_run(self) -> None:
        folder = self.new_folder()
        for language in ("cpp", "cuda"):
            form = '{{\nstd::cerr << "{place}\\n";\n#line {line} "{page}"\n{code}}}\n'
            self.include(folder / f"{language}.inc", snippets(language), form)
        self.run_fragments(folder, "mpicxx -std=c++20 -Werror=unused-result", "fragments.cpp", "linreg")

    def test_c_fragments_run(self) -> None:
        folder = self.new_folder()
        self.include(folder / "c.inc", snippets("c"), 'BEGIN {{\n#line {line} "{page}"\n{code}}} END("{place}")\n')
        self.run_fragments(folder, "mpicc -std=c99 -pedantic-errors", "fragments.c", "linreg")

    def test_fortran_fragments_run(self) -> None:
        folder = self.new_folder()
        form = "call begin('{place}')\nblock\n{code}end block\nif (ierr /= 0) error stop linreg_message()\n"
        on_device = [each for each in snippets("fortran") if "linreg_on_device" in each.code]
        self.include(folder / "device.inc", on_device, form)
        self.include(folder / "host.inc", [each for each in snippets("fortran") if each not in on_device], form)
        shell(f"g++ -std=c++20 -c '{ROOT}/tests/support/fortran_memory.cpp'", folder)
        compiler = "mpifort -std=f2018 -fcheck=bounds -fopenmp -fopenacc -foffload=disable fortran_memory.o"
        self.run_fragments(folder, compiler, "fragments.f90", "linreg-fortran")

    def test_cmake_fragments_find_the_library(self) -> None:
        for snippet in snippets("cmake"):
            with self.subTest(str(snippet)):
                folder = self.new_folder()
                (folder / "solver.cpp").write_text(SOLVER)
                (folder / "CMakeLists.txt").write_text(PROJECT.format(root=ROOT, code=snippet.code))
                shell("cmake -G Ninja -DLINREG_{CUDA,MPI,FORTRAN}=OFF .", folder)
                # A fetched linreg is configured, and not built again.
                is_fetched = "FetchContent_MakeAvailable" in snippet.code
                shell("ninja CMakeFiles/solver.dir/solver.cpp.o" if is_fetched else "ninja && ./solver", folder)


if __name__ == "__main__":
    unittest.main()
