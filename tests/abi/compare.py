"""Compares the public interface with the committed lists beside this file.

A line that is gone or changed breaks the programs that rely on it. A new one only needs recording, with `make abi`.
"""

import argparse
import sys
from pathlib import Path

import c_interface
import python_interface


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that holds the built shared libraries")
    parser.add_argument("--update", action="store_true", help="rewrite the lists")
    options = parser.parse_args()
    interface = {
        "c_symbols.txt": c_interface.symbols(options.build),
        "c_declarations.txt": c_interface.declarations(),
        "python.txt": python_interface.signatures(),
        "commands.txt": python_interface.commands(),
    }

    failed = 0
    for name, lines in interface.items():
        path = Path(__file__).with_name(name)
        recorded = path.read_text().splitlines() if path.exists() else []
        changes = [f"gone or changed: {line}" for line in recorded if line not in lines]
        changes += [f"new: {line}" for line in lines if line not in recorded]
        for change in changes:
            print(f"{name}: {change}")
        failed += bool(changes)
        if options.update:
            path.write_text("".join(f"{line}\n" for line in lines))
    if options.update:
        return 0
    if failed:
        print("Restore what is gone or changed, unless old callers still work. Then record the rest with `make abi`.")
    print(f"{len(interface) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
