"""A C project finds the installed libraries, by find_package and by pkg-config, and runs the examples."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(ROOT.glob("examples/*.c"))


@pytest.fixture(scope="module")
def prefix(run, tmp_path_factory):
    """What `make test` built, installed and then moved."""
    folder = tmp_path_factory.mktemp("prefixes")
    run("cmake", "--install", ROOT / "build/default", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def pkg_config(run, prefix):
    def pkg_config(*arguments):
        return run("pkg-config", *arguments, PKG_CONFIG_PATH=next(prefix.rglob("pkgconfig"))).split()

    return pkg_config


@pytest.mark.parametrize("library", ["tilewright", "tilewright_static"])
def test_find_package(run, prefix, tmp_path, library):
    options = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLIBRARY=tilewright::{library}"
    run("cmake", "-S", ROOT / "examples", "-B", tmp_path, *options)
    run("cmake", "--build", tmp_path)
    run("ctest", "--test-dir", tmp_path, "--no-tests=error")
    assert (f"{prefix}/" in run("ldd", tmp_path / EXAMPLES[0].stem)) == (library == "tilewright")


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_pkg_config(run, pkg_config, tmp_path, static):
    options = pkg_config("--cflags", "--libs", *["--static"] * static, "tilewright")
    (libraries,) = pkg_config("--variable=libdir", "tilewright")
    for example in EXAMPLES:
        run("cc", example, "-o", tmp_path / "example", *["-static"] * static, *options, "-lm")
        assert run(tmp_path / "example", LD_LIBRARY_PATH="" if static else libraries)


@pytest.mark.parametrize(("compiler", "language", "standard"), [("gcc", "c", "c11"), ("clang++", "c++", "c++17")])
def test_each_installed_header_stands_alone(run, pkg_config, prefix, compiler, language, standard):
    headers = sorted(prefix.glob("include/tilewright/*.h"))
    assert {header.name for header in headers} == {header.name for header in ROOT.glob("include/tilewright/*.h")}
    options = pkg_config("--cflags", "tilewright")
    run(
        compiler,
        "-x",
        language,
        f"-std={standard}",
        "-Wall",
        "-pedantic",
        "-Werror",
        "-fsyntax-only",
        *options,
        *headers,
    )
