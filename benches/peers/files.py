"""Checks that Python and lawgrad-io each read what the other writes.

files.py samples        writes crates/io/tests/data, which `cargo test` reads
files.py check CONVERT  passes every dtype through the built example `convert`, both ways
"""

import json
import subprocess
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

CRATES = Path(__file__).resolve().parents[2] / "crates"
CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def counting(code: str) -> Any:
    """0 to 23 in the shape [2, 3, 4]."""
    return np.arange(24).reshape(2, 3, 4).astype(code)


def plain() -> dict[str, Any]:
    odd = {"scalar": np.array(7.5, "f4"), "empty": np.zeros((0, 3), "i8")}
    return {code: counting(code) for code in CODES} | odd


def tensors() -> dict[str, Any]:
    half = torch.from_numpy(counting("f4")).bfloat16()
    return {name: torch.from_numpy(x) for name, x in plain().items()} | {"bf16": half}


def samples(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    save_file(tensors(), folder / "dtypes.safetensors", {"note": "from Python"})
    np.savez(folder / "dtypes.npz", **plain())
    turned = {name: x.astype(x.dtype.newbyteorder(">"), order="F") for name, x in plain().items()}
    np.savez_compressed(folder / "fortran_big_endian.npz", **turned)
    for major in (1, 2, 3):
        with (folder / f"version_{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, np.asfortranarray(counting(">i4")), (major, 0))
    foreign = {
        "text": np.array(["a", "bc"]),
        "objects": np.array([{}, None]),
        "complex": np.zeros(2, "c8"),
        "dates": np.zeros(2, "M8[ns]"),
        "records": np.zeros(2, [("x", "f4"), ("y", "i2", (2,))]),
    }
    np.savez_compressed(folder / "foreign.npz", counting("f4"), **foreign)
    eight = {"f8": torch.zeros(2, dtype=torch.float8_e4m3fn), "f4": tensors()["f4"]}
    save_file(eight, folder / "foreign.safetensors")
    torch.save({"f4": tensors()["f4"]}, folder / "pickled.bin")
    with zipfile.ZipFile(folder / "finder.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._f4.npy", b"attributes")
        archive.writestr("README.txt", b"text")
        with archive.open("f4.npy", "w") as member:
            np.save(member, counting("f4"))


def assert_same(found: dict[str, Any], expected: dict[str, Any]) -> None:
    assert found.keys() == expected.keys()
    for name, x in expected.items():
        torch.testing.assert_close(torch.as_tensor(found[name]), torch.as_tensor(x), rtol=0, atol=0)


def check(program: str, folder: Path) -> None:
    def convert(source: Path | str, target: str, *options: str) -> Path:
        command = [program, str(folder / source), str(folder / target), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return folder / target

    samples(folder)
    assert_same(load_file(convert("dtypes.safetensors", "out.safetensors")), tensors())
    for source in ("dtypes.npz", "fortran_big_endian.npz"):
        assert_same(load_file(convert(source, "out.safetensors")), plain())
        assert_same(dict(np.load(convert(source, "out.npz"))), plain())
        assert_same(dict(np.load(convert(source, "out.npz", "--compressed"))), plain())
    for name, x in plain().items():
        np.save(folder / "in.npy", x)
        assert_same({name: np.load(convert("in.npy", "out.npy"))}, {name: x})
    index = convert("dtypes.safetensors", "x/model.safetensors.index.json", "--shard-bytes", "300")
    files = json.loads(index.read_text())["weight_map"]
    assert len(set(files.values())) > 2
    assert_same({name: load_file(index.parent / x)[name] for name, x in files.items()}, tensors())

    with safe_open(CRATES / "lawgrad/tests/data/checkpoint_1.safetensors", "np") as stored:
        parts = [
            name.encode() + stored.get_tensor(name).tobytes() for name in sorted(stored.keys())
        ]
        assert stored.metadata()["lawgrad.crc32"] == f"{zlib.crc32(b''.join(parts)):08x}"
    print("each side reads what the other writes")


def main() -> None:
    match sys.argv[1:]:
        case ["samples"]:
            samples(CRATES / "io/tests/data")
        case ["check", program]:
            with tempfile.TemporaryDirectory() as folder:
                check(program, Path(folder))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
