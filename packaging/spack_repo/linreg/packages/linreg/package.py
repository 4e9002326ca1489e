# Spack's recipes take its directives by a star import.
# ruff: noqa: F403, F405
from pathlib import Path

from spack.package import *
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class Linreg(CMakePackage, CudaPackage):
    """Linear regression on CPUs and NVIDIA GPUs, for C++, C, Fortran, MPI and the command line."""

    # There is no public archive, so it builds the last commit of the checkout that holds this recipe.
    git = Path(__file__).resolve().parents[5].as_uri()

    license("MIT")

    version("develop", branch="main")

    variant("fortran", default=False, description="Build linreg::fortran")
    variant("mpi", default=False, description="Build linreg::mpi")
    variant("tools", default=True, description="Build the linreg command")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.22:", type="build")
    depends_on("boost@1.74:")
    depends_on("eigen@3.4:")
    depends_on("highway@1.0.3:")
    depends_on("cuda@12:", when="+cuda")
    depends_on("mpi", when="+mpi")
    with when("+tools"):
        depends_on("cli11@2.1:")
        depends_on("fast-float")
        depends_on("fmt@9:")
        depends_on("libunistring")
        depends_on("nlohmann-json")

    conflicts("%gcc@:11", msg="linreg needs C++20")
    conflicts("cuda_arch=none", when="+cuda", msg="Name the GPUs, as in cuda_arch=80")

    def cmake_args(self):
        arguments = [
            self.define("LINREG_BUILD_TESTS", False),
            self.define("LINREG_BUILD_TOOLS", False),
            self.define_from_variant("LINREG_BUILD_COMMAND", "tools"),
            self.define_from_variant("LINREG_CUDA", "cuda"),
            self.define_from_variant("LINREG_FORTRAN", "fortran"),
            self.define_from_variant("LINREG_MPI", "mpi"),
        ]
        if self.spec.satisfies("+cuda"):
            arguments.append(self.define("CMAKE_CUDA_ARCHITECTURES", self.spec.variants["cuda_arch"].value))
        return arguments
