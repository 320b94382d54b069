"""Assembles the text of a GPU kernel from kernels/. Importable without MLX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from continuum_mlx.files import data_folder

CUDA_TYPES = {
    "float32": "float",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "int32": "int",
    "bool": "bool",
}


def read(name: str) -> str:
    """A file with its includes written out: run-time compilers have no include path."""
    text = (data_folder("kernels") / name).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda found: read(found[1]), text, flags=re.MULTILINE)


@dataclass(frozen=True)
class Kernel:
    """Everything that a compiled kernel depends on, except the types of its arrays."""

    name: str
    file: str
    defines: tuple[tuple[str, int], ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def header(self, platform: str) -> str:
        defines = (("ON_CUDA", platform == "cuda"), *self.defines)
        return "".join(f"#define {name} {value:d}\n" for name, value in defines) + read("common.h")

    def body(self) -> str:
        return read(self.file)

    def cuda_program(self, types: Sequence[str]) -> str:
        """A whole CUDA source file, for use without MLX. `types` names each array's type."""
        parameters = ", ".join(
            f"{'const ' * (name in self.inputs)}{CUDA_TYPES[kind]}* {name}"
            for name, kind in zip(self.inputs + self.outputs, types, strict=True)
        )
        return (
            f"#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n{self.header('cuda')}"
            f'extern "C" __global__ void {self.name}({parameters}) {{\n{self.body()}}}\n'
        )
