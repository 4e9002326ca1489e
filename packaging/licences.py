"""licences.py FOLDER: writes a list of what a wheel bundles, and each one's licence as its package here has it."""

import importlib.metadata
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

# The name, the licence, where the source is, and the names of its packages in conda-forge, Debian and Fedora.
BUNDLED = [
    ("Boost", "BSL-1.0", "https://www.boost.org", "libboost-headers libboost1.*-dev boost*"),
    ("CLI11", "BSD-3-Clause", "https://github.com/CLIUtils/CLI11", "cli11 libcli11-dev cli11-devel"),
    ("Eigen", "MPL-2.0", "https://gitlab.com/libeigen/eigen", "eigen libeigen3-dev eigen3-devel"),
    ("fast_float", "MIT", "https://github.com/fastfloat/fast_float", "fast_float libfast-float-dev fast_float-devel"),
    ("fmt", "MIT", "https://github.com/fmtlib/fmt", "fmt libfmt-dev"),
    ("GCC", "GPL-3.0-or-later WITH GCC-exception-3.1", "https://gcc.gnu.org", "libgomp1 gcc-libs libgcc"),
    ("Highway", "Apache-2.0", "https://github.com/google/highway", "libhwy libhwy-dev highway"),
    ("libunistring", "LGPL-3.0-or-later", "https://ftp.gnu.org/gnu/libunistring", "libunistring libunistring-dev"),
    ("nanobind", "BSD-3-Clause", "https://github.com/wjakob/nanobind", ""),
    ("nlohmann_json", "MIT", "https://github.com/nlohmann/json", "nlohmann_json nlohmann-json3-dev json-devel"),
    ("CCCL", "Apache-2.0 and BSD-3-Clause", "https://github.com/NVIDIA/cccl", "cuda-cccl_linux-* cuda-cccl-*"),
    ("cudart", "NVIDIA's EULA", "https://docs.nvidia.com/cuda/eula", "cuda-cudart-static_linux-* cuda-cudart-*"),
]
PREFACE = """\
linreg is under the MIT licence. This wheel also holds code of the projects below, under their own licences. GCC's part
is libgomp, libstdc++ and libgcc. CCCL and cudart are in the CUDA module, if there is one. You may replace the shared
libraries in linreg_hpc.libs/ with your own builds. The folders here have the texts that the build machine had.

"""


def texts_of(package: str) -> Iterator[Path]:
    # conda's compilers set this, and an environment that only has a Python does not.
    if "CONDA_BUILD_SYSROOT" in os.environ:
        prefix = os.environ["CONDA_PREFIX"]
        for record in Path(prefix, "conda-meta").glob(f"{package}-[0-9]*.json"):
            unpacked = json.loads(record.read_text()).get("extracted_package_dir", prefix)
            yield from Path(unpacked, "info/licenses").glob("*")
        yield from Path(prefix, "share/licenses").glob(f"{package}/*")
    else:
        yield from Path("/usr/share/doc").glob(f"{package}/copyright")
        yield from Path("/usr/share/licenses").glob(f"{package}/*")


def main(folder: Path) -> None:
    found = {name: [text for each in packages.split() for text in texts_of(each)] for name, *_, packages in BUNDLED}
    found["nanobind"] = [
        Path(file.locate()) for file in importlib.metadata.files("nanobind") or [] if file.name == "LICENSE"
    ]
    # Debian's files point to these, and do not repeat them.
    found["common"] = [
        Path("/usr/share/common-licenses", name) for name in ("Apache-2.0", "GPL-3", "LGPL-3", "MPL-2.0")
    ]
    shutil.rmtree(folder, ignore_errors=True)
    for name, texts in found.items():
        (folder / name).mkdir(parents=True)
        for text in filter(Path.is_file, texts):
            shutil.copy(text, folder / name)
        if not texts:
            print(f"licences.py: found no text for {name}, which the wheel's list will only name", file=sys.stderr)
    (folder / "README").write_text(
        PREFACE + "".join(f"{name}: {licence}, {url}\n" for name, licence, url, _ in BUNDLED)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
