"""No Vulkan shader holds a float operation whose result a driver may choose.

Running them cannot show that: lavapipe and NVIDIA divide exactly, and AMD does not.
"""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

SOURCES = Path(__file__).resolve().parents[2] / "src/backends/gpu/vulkan/shaders"

ROUNDED = {"OpFAdd", "OpFSub", "OpFMul", "Fma"}
EXACT = {
    *("OpFNegate", "FAbs", "Ceil", "Floor", "NMin", "NMax", "UnpackHalf2x16", "OpIsNan", "OpIsInf"),
    *("OpConvertSToF", "OpConvertUToF", "OpConvertFToS", "OpConvertFToU", "OpFConvert"),
}
COMPARISON = re.compile(r"OpF(Ord|Unord)(Equal|NotEqual|(Less|Greater)Than(Equal)?)")
MOVE = re.compile(
    r"Op(Load|Store|Bitcast|Select|Phi|Undef|Variable|Copy(Object|Logical)|Constant\w*"
    r"|SpecConstant(Composite)?|Function(Parameter|Call)?|ReturnValue|Composite\w+"
    r"|Vector(Shuffle|ExtractDynamic|InsertDynamic)|(Member)?(Decorate|Name)"
    r"|GroupNonUniform(Shuffle\w*|Broadcast\w*|Quad\w+))"
)
# software_floats.glsl corrects these, and marks each by clearing its last bit.
SEEDS = {"OpFDiv", "InverseSqrt"}
MODES = ("RoundingModeRTE 32", "SignedZeroInfNanPreserve 32", "DenormPreserve 32")


class Module:
    def __init__(self, text):
        self.text = text
        self.instructions = []
        self.definitions = {}
        self.users = defaultdict(list)
        self.floats = set()  # types, and values of them
        for line in text.splitlines():
            words = line.split()
            result, (name, *operands) = (words[0], words[2:]) if "=" in words else (None, words)
            if name == "OpExtInst":
                name = operands.pop(2)
            self.instructions.append((result, name, operands))
            self.definitions[result] = (name, operands)
            for operand in operands:
                self.users[operand].append((result, name, operands))
            holds_floats = operands and operands[0] in self.floats and name != "OpTypeFunction"
            if result and (name == "OpTypeFloat" or holds_floats):
                self.floats.add(result)

    def constant(self, value):
        name, operands = self.definitions[value]
        return operands[1] if name == "OpConstant" else None

    def clears_last_bit(self, value):
        """Whether it is only ever cast and then masked, perhaps by way of a call of bits_of."""
        for result, name, operands in self.users[value]:
            if name == "OpStore":
                kept = (
                    all(
                        kind == "OpStore"
                        or (kind == "OpFunctionCall" and self.clears_last_bit(call))
                        for call, kind, _ in self.users[operands[0]]
                    )
                    and operands[0] not in self.floats
                    and len(self.users[operands[0]]) == 2
                )
            elif name == "OpBitwiseAnd":
                kept = self.constant(operands[2]) == "4294967294"
            else:
                kept = name == "OpDecorate" or (
                    name == "OpBitcast" and self.clears_last_bit(result)
                )
            if not kept:
                return False
        return True

    def faults(self):
        found = {f"no {mode}" for mode in MODES if f" {mode}\n" not in self.text}
        found |= set(re.findall(r"FPFastMath\w+|DenormFlushToZero|\w+RTZ", self.text))
        precise = set(re.findall(r"OpDecorate (%\w+) NoContraction", self.text))
        for result, name, operands in self.instructions:
            if self.floats.isdisjoint(operands):
                continue
            if "RelaxedPrecision" in operands:
                found.add("RelaxedPrecision")
            elif name.startswith("OpType"):
                if "Matrix" in name:
                    found.add(name)
            elif name in ROUNDED:
                if result not in precise:
                    found.add(f"{name} without NoContraction")
            elif name in SEEDS:
                is_inverse = name != "OpFDiv" or self.constant(operands[1]) == "1"
                if not (is_inverse and self.clears_last_bit(result)):
                    found.add(name)
            elif not (name in EXACT or COMPARISON.fullmatch(name) or MOVE.fullmatch(name)):
                found.add(name)
        return found


@pytest.fixture(scope="module")
def build(isobit):
    folder = isobit.path.parent
    if not (folder / "tests/shaders/write_shaders").exists():
        pytest.skip("the build has no Vulkan backend")
    return folder


@pytest.fixture(scope="module")
def glslang(build):
    cache = (build / "CMakeCache.txt").read_text()
    return Path(re.search(r"^ISOBIT_GLSLANG:\w+=(.*)", cache, re.M)[1])


def faults_in(shader, glslang):
    # An older disassembler might not know what this compiler writes.
    command = [glslang.with_name("spirv-dis"), "--raw-id", "--no-header", shader]
    return Module(subprocess.check_output(command, text=True)).faults()


def test_every_embedded_shader_is_exact(build, glslang, tmp_path):
    subprocess.run([build / "tests/shaders/write_shaders", tmp_path], check=True)
    faults = {shader.stem: faults_in(shader, glslang) for shader in tmp_path.iterdir()}
    needed = {each.stem for each in SOURCES.glob("*.comp") if not each.stem.endswith("_matrices")}
    assert needed <= faults.keys()
    assert {name: found for name, found in faults.items() if found} == {}


def planted_faults(statement, glslang, folder, extension="GL_KHR_shader_subgroup_arithmetic"):
    (folder / "planted.comp").write_text(
        f"#version 460\n#extension {extension} : require\n"
        "#extension GL_KHR_memory_scope_semantics : require\n"
        "layout(binding = 0) buffer Data { float x, y; vec4 v; uint bits; };\n"
        f"void main() {{ {statement}; }}\n"
    )
    command = [glslang, "--target-env", "vulkan1.3", "-o", "planted.spv", "planted.comp"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    faults = faults_in(folder / "planted.spv", glslang)
    missing_modes = {f"no {mode}" for mode in MODES}
    assert missing_modes <= faults
    return faults - missing_modes


@pytest.mark.parametrize(
    "statement, faults",
    [
        ("precise float z = x * y + x; y = z", set()),
        ("bits = floatBitsToUint(1.0 / x) & ~1u", set()),
        ("x = x * y + x", {"OpFMul without NoContraction", "OpFAdd without NoContraction"}),
        ("x = fma(x, y, x)", {"Fma without NoContraction"}),
        ("x = 1.0 / x", {"OpFDiv"}),
        ("bits = floatBitsToUint(y / x) & ~1u", {"OpFDiv"}),
        ("bits = floatBitsToUint(inversesqrt(x)) & ~2u", {"InverseSqrt"}),
        ("x = sqrt(exp2(min(x, y)))", {"Sqrt", "Exp2", "FMin"}),
        ("x = dot(v * y, v)", {"OpDot", "OpVectorTimesScalar"}),
        ("x = subgroupAdd(x)", {"OpGroupNonUniformFAdd"}),
        ("bits = packHalf2x16(v.xy)", {"PackHalf2x16"}),
        ("mediump float z = x; y = z", {"RelaxedPrecision"}),
    ],
)
def test_a_planted_operation_is_found(statement, faults, glslang, tmp_path):
    assert planted_faults(statement, glslang, tmp_path) == faults


def test_a_planted_matrix_of_floats_is_found(build, glslang, tmp_path):
    if "_matrices" not in (build / "shaders/shaders.cpp").read_text():
        pytest.skip("this glslang lacks cooperative matrices")
    statement = "coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> m; x = m[0]"
    faults = planted_faults(statement, glslang, tmp_path, "GL_KHR_cooperative_matrix")
    assert faults == {"OpTypeCooperativeMatrixKHR"}
