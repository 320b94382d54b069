"""Compiles the text of a Metal kernel into a program for the CPU, cached on disk."""

import functools
import hashlib
import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("METAL_CPU_CACHE", Path.home() / ".cache" / "metal_cpu"))
CLANG = os.environ.get("METAL_CPU_CLANG", "clang-19")
LINKER = "g++"
# C++ for OpenCL has real address spaces, and without its extensions it has no double.
STRICT = [
    *("-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "-Xclang", "-cl-ext=-all,+cl_khr_fp16"),
    *("-O1", "-fPIC", "-fmax-type-align=2", "-ffp-contract=off", "-Wno-unknown-attributes"),
    *("-Wimplicit-float-conversion", "-Werror=uninitialized", "-Werror=return-type"),
    "-fsanitize=array-bounds,signed-integer-overflow,integer-divide-by-zero",
    "-fno-sanitize-recover=all",
]


class KernelError(RuntimeError):
    """The kernel broke a rule while running."""


class CompileError(RuntimeError):
    """The kernel does not compile."""


def _tool(*command, text=""):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    # Metal refuses an implicit conversion to bfloat; clang only warns.
    if done.returncode or re.search(r"warning: implicit conv.* to '.*(bfloat|__bf16)", done.stderr):
        raise CompileError(done.stderr)
    return done.stdout


@functools.cache
def _toolchain():
    return CLANG + "".join((HERE / f).read_text() for f in ("msl.h", "runtime.cpp", "build.py"))


def _cached(key, make):
    path = CACHE / hashlib.sha256((key + _toolchain()).encode()).hexdigest()[:24]
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            make(Path(scratch, "out"))
            Path(scratch, "out").replace(path)
    return path


def parameters(text, symbol):
    """(type, name, buffer slot) of each parameter; the slot of a thread attribute is empty."""
    signature = text.partition(f"void {symbol}(\n")[2].partition(") {\n")[0]
    return re.findall(r"  (.+) (\w+) \[\[\w+\(?(\d*)", signature)


def _translate(text, symbol):
    """The kernel as C++ for OpenCL, with an entry point for the runtime."""
    kernel, _, instance = text.partition("\ntemplate [[host_name(")
    callee = instance.split(") ")[-1].rstrip(";\n") or symbol
    kernel = _tool(CLANG, "-xc++", "-E", "-", text=re.sub(r"#include <metal_\w+>", "", kernel))
    kernel = re.sub(r"#pragma clang loop.*", "", kernel)  # unrolling only slows the build
    head, mark, body = kernel.rpartition("[[kernel]]")
    ids = itertools.count()

    def allocate(found):  # OpenCL allows no threadgroup variables in templates
        each = re.findall(r"(\w+)\s*((?:\[[^]]*\]\s*)*)", found[2])
        return "".join(f"auto& {v} = emu_alloc<{found[1]}{dims}>({next(ids)});" for v, dims in each)

    body = re.sub(r"\bthreadgroup +(\w+) +(\w+ *(?:[\[,][^;]*)?);", allocate, body)
    arguments = ", ".join(
        f"{'*' * kind.endswith('&')}({kind[:-1]}*)buffers[{slot}]" if slot else f"ids->{name}"
        for kind, name, slot in parameters(text, symbol)
    )
    entry = f'extern "C" void emu_entry(ulong* buffers, EmuIds* ids) {{ {callee}({arguments}); }}'
    return head + mark + body + entry


def program(text, symbol):
    """The path of a program that runs one dispatch of the kernel; see runtime.cpp."""

    def compile_runtime(out):
        _tool(CLANG, "-std=c++17", "-O2", "-c", HERE / "runtime.cpp", "-o", out)

    def compile_kernel(out):
        code = _translate(text, symbol)
        _tool(CLANG, *STRICT, "-include", HERE / "msl.h", "-c", "-", "-o", f"{out}.o", text=code)
        _tool(LINKER, f"{out}.o", _cached("", compile_runtime), "-lubsan", "-o", out)

    return _cached(text, compile_kernel)
