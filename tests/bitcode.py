"""Bitcode that no installed compiler writes."""


def from_llvm_99(bitcode):
    """The first record is "LLVM" and a version, in six-bit characters of which 61 is the digit 9."""
    version_at = 96 + 27 + 5 + 6 + 4 * 6
    number = int.from_bytes(bitcode, "little") & ~(0xfff << version_at) | (61 | 61 << 6) << version_at
    return number.to_bytes(len(bitcode), "little")
