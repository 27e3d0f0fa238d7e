"""Builds the compiled kernels. All metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SANITIZE = os.environ.get("SEPCORE_SANITIZE") == "1"

# The error bounds count every rounding, so the compiler may neither fuse nor reorder arithmetic.
COMPILE_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-fast-math", "-fvisibility=hidden"]
# Otherwise GCC computes the rows' addresses in vectors, only to take them apart again.
COMPILE_FLAGS += ["-fno-tree-slp-vectorize"]
# Nothing reads the exception flags, and this lets comparisons become selections instead of branches.
COMPILE_FLAGS += ["-fno-trapping-math"]
SANITIZER_FLAGS = ["-O1", "-g", "-fno-wrapv", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def files(pattern):
    return sorted(path.as_posix() for path in Path().glob(pattern))


def extension(source):
    # Only this module calls the primitives by name; the others reach them through its classes.
    uses_primitives = source.endswith("/axis.pyx")
    return Extension(
        source.removesuffix(".pyx").replace("/", "."),
        [source, *(files("src_c/*.c") if uses_primitives else [])],
        depends=files("src_c/*.h") + files("sepcore/_kernels/**/*.pxd"),
        include_dirs=["src_c"],
        libraries=["m"],
        extra_compile_args=COMPILE_FLAGS + (SANITIZER_FLAGS if SANITIZE else []),
        extra_link_args=SANITIZER_FLAGS if SANITIZE else [],
    )


setup(
    options={"build_ext": {"parallel": os.cpu_count()}},
    ext_modules=cythonize(
        [extension(source) for source in files("sepcore/_kernels/**/*.pyx")],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            # Models never change once built, and each call has working memory of its own.
            "freethreading_compatible": True,
        },
    ),
)
