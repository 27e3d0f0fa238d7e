"""Builds the compiled kernels. All metadata is in pyproject.toml."""

import gc
import os
import subprocess
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SANITIZE = os.environ.get("SEPCORE_SANITIZE") == "1"

# The error bounds count every rounding, so the compiler may neither fuse nor reorder arithmetic.
COMPILE_FLAGS = ["-g0", "-ffp-contract=off", "-fno-fast-math", "-fvisibility=hidden"]
# Otherwise GCC computes the rows' addresses in vectors, only to take them apart again.
COMPILE_FLAGS += ["-fno-tree-slp-vectorize"]
# Nothing reads the exception flags, and this lets comparisons become selections instead of branches.
COMPILE_FLAGS += ["-fno-trapping-math"]
# A loop's last few rows are not worth a second copy of it.
PRIMITIVE_FLAGS = ["-O3", "--param=vect-epilogues-nomask=0"]
# Most of what Cython writes only talks to Python, and an optimiser would spend its time on that. So these
# modules, which leave every hot loop to others, get less of it.
CYTHON_FLAGS = ["-O2", "-ftree-vectorize", "-fno-inline-functions"]
LOWER_LEVELS = dict.fromkeys(["blocks", "network", "soft", "soft_grids", "source", "window"], "-O1")
LOWER_LEVELS |= dict.fromkeys(["mode", "narrow"], "-O0")
SANITIZER_FLAGS = ["-O1", "-g1", "-fno-wrapv", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# Windows aligns the stack for SSE alone, yet GCC spills wider vectors with aligned moves. Python's headers
# before 3.12 know a 64-bit system only from Microsoft's compiler.
MINGW_FLAGS = ["-Wa,-muse-unaligned-vector-move", "-DMS_WIN64="]

# Cython's memoryviews and other helpers are compiled once, into this module, rather than into each.
# It also enters sys.modules under the last part of its name, which must therefore be ours alone.
RUNTIME = "sepcore._kernels._sepcore_cython"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    # Models never change once built, and each call has working memory of its own.
    "freethreading_compatible": True,
    # Nothing inspects or pickles a kernel, and these two would add much code to each.
    "binding": False,
    "auto_pickle": False,
    "emit_code_comments": False,
}


def files(pattern):
    return sorted(path.as_posix() for path in Path().glob(pattern))


def extension(name, sources, flags):
    return Extension(
        name,
        sources,
        depends=["setup.py", *files("src_c/**/*.h")],
        include_dirs=["src_c"],
        libraries=["m"],
        extra_compile_args=[*flags, *COMPILE_FLAGS, *(SANITIZER_FLAGS if SANITIZE else [])],
        extra_link_args=SANITIZER_FLAGS if SANITIZE else [],
    )


def kernel(source):
    # Only this module calls the primitives by name; the others reach them through its classes.
    primitives = files("src_c/**/*.c") if source.endswith("/axis.pyx") else []
    level = LOWER_LEVELS.get(Path(source).stem)
    flags = PRIMITIVE_FLAGS if primitives else [level] if level else CYTHON_FLAGS
    return extension(source.removesuffix(".pyx").replace("/", "."), [source, *primitives], flags)


class BuildKernels(build_ext):
    """Runs Cython only when there is something to compile, which an sdist or a second install has not."""

    def run(self):
        # An editable install would build in a new temporary folder, and so compile everything each time.
        if self.editable_mode:
            self.build_lib, self.build_temp = "build/editable", "build/objects"
        super().run()

    def build_extensions(self):
        # Cython keeps most objects that it makes, and a quarter of its time would go to searching them.
        gc.disable()
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=RUNTIME,
        )
        sources = {module.name: module.sources for module in translated}
        machine = subprocess.run([*self.compiler.compiler_so, "-dumpmachine"], capture_output=True, text=True)
        for module in self.extensions:
            module.sources = sources[module.name]
            if "mingw" in machine.stdout:
                module.extra_compile_args += MINGW_FLAGS
                # The modules then need no library that a user's Windows lacks.
                module.extra_link_args = ["-static-libgcc"]
        super().build_extensions()


setup(
    cmdclass={"build_ext": BuildKernels},
    # Microsoft's compiler lacks the vector operators in which the primitives are written.
    options={"build_ext": {"parallel": os.cpu_count(), "compiler": "mingw32" if os.name == "nt" else None}},
    ext_modules=[*map(kernel, files("sepcore/_kernels/**/*.pyx")), extension(RUNTIME, [], ["-Og"])],
)
