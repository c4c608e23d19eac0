"""The names of element types."""

# The names that the array libraries use, and those of an op's fields.
SHORT_NAMES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    **{f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
LONG_NAMES = {short: long for long, short in SHORT_NAMES.items()}
SHORT_NAMES["bool"] = "u8"


def plain_name(dtype: object) -> str:
    """Of any library's type, without the library: float32 for torch.float32."""
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]


def short_name(name: str, dtype: object) -> str:
    """Of any library's type, or of either of its names."""
    text = plain_name(dtype)
    if text not in LONG_NAMES and text not in SHORT_NAMES:
        raise ValueError(f"{name} must be of a type such as f32, f16 or bf16, but is {dtype!r}")
    return SHORT_NAMES.get(text, text)


def bytes_of(dtype: str) -> int:
    return int(SHORT_NAMES[dtype].lstrip("bfiu")) // 8
