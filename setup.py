"""Compile every Cython module of the package.

A module names its own C files in a ``# distutils: sources = ...`` line.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("pslearn", "_core")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}


class BuildExt(build_ext):
    """Optimise without tying the build to this CPU: vector paths are chosen at run time."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or min(os.cpu_count() or 1, 4)

    def build_extensions(self) -> None:
        flags = ["/O2"] if self.compiler.compiler_type == "msvc" else ["-O3", "-g0"]
        for extension in self.extensions:
            extension.extra_compile_args = flags + extension.extra_compile_args
        super().build_extensions()


def extensions() -> list[Extension]:
    headers = [path.as_posix() for path in sorted(CORE.glob("*.h"))]
    modules = [
        Extension(
            ".".join(path.with_suffix("").parts),
            [path.as_posix()],
            include_dirs=[CORE.as_posix()],
            depends=headers,
        )
        for path in sorted(CORE.parent.rglob("*.pyx"))
    ]
    return cythonize(modules, compiler_directives=DIRECTIVES, build_dir="build/cython")


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildExt})
