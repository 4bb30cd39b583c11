"""Sphinx's settings for the manual, which scripts/docs builds.

The site has the repository's layout, so that the same links work there and on GitHub. Nothing needs
to be compiled first, and no framework needs to be installed.
"""

import __future__

import re
import shutil
import subprocess
import sys
import types
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]

project = "Troupe"
extensions = [
    "hawkmoth",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinxcontrib.mermaid",
]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md"]
exclude_patterns = [".*", "build*"]

html_theme = "furo"
html_title = "Troupe"
html_show_copyright = False
html_copy_source = False

myst_heading_anchors = 4
myst_fence_as_directive = ["mermaid"]
default_role = "code"

# Every reference must lead somewhere, unless it is to a name from outside Troupe.
nitpicky = True
nitpick_ignore_regex = [
    ("py:exc", "Exception|(BrokenPipe|EOF|Type|Value|pickle.Pickling|pickle.Unpickling)Error"),
    ("c:identifier", r"MPI_\w+"),
]

autodoc_default_options = {
    "members": True,
    "special-members": "__await__,__iter__,__aiter__,__enter__,__aenter__",
}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_mock_imports = ["distributed", "ml_dtypes", "numpy", "ray"]
autodoc_typehints = "none"
napoleon_use_ivar = True

hawkmoth_root = str(ROOT)
_compiler_headers = subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()
hawkmoth_clang = [f"-I{ROOT}/include", f"-isystem{_compiler_headers}"]


def _import_without_building() -> None:
    """Runs the native module's stub in its place, since the stub has the docstrings."""
    sys.path.insert(0, str(ROOT / "python"))
    stub = ROOT / "python/troupe/_core.pyi"
    core = sys.modules["troupe._core"] = types.ModuleType("troupe._core")
    core.__loader__ = SourceFileLoader(core.__name__, str(stub))  # For the order of its methods.
    vars(core).update(version="", method_call=None)  # A stub gives its variables no values.
    exec(compile(stub.read_text(), stub, "exec", __future__.annotations.compiler_flag), vars(core))

    # These check a framework's version or patch it, and have nothing public.
    adapters = [
        each.stem for name in ("torch", "jax") for each in stub.parent.glob(f"_{name}_*.py")
    ]
    for name in (*adapters, "ray._support"):
        sys.modules[f"troupe.{name}"] = mock.Mock()
    sys.modules["jax"] = mock.MagicMock(__version_info__=(999,))
    sys.modules["torch"] = mock.MagicMock(__version__="999")


def _add_navigation(_app: Any, page: str, source: list[str]) -> None:
    """Each heading under the README's "Manual" becomes a part of the sidebar, with its pages."""
    if page != root_doc:
        return
    for part in source[0].split("\n## Manual\n")[1].split("\n### ")[1:]:
        caption = part.splitlines()[0]
        pages = re.findall(r"^\| \[(.*?)\]\((.*?)\)", part, re.MULTILINE)
        entries = "".join(f"{title} <{path}>\n" for title, path in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def _unlink_folders(_app: Any, page: str, source: list[str]) -> None:
    """A link to a source file becomes a download, but the site has nothing to show for a folder."""

    def unlink(link: re.Match[str]) -> str:
        return link[1] if ((ROOT / page).parent / link[2]).is_dir() else link[0]

    source[0] = re.sub(r"\[([^][]+)\]\(([\w./-]+)\)", unlink, source[0])


def _add_index(app: Any, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Any) -> None:
    _import_without_building()
    app.connect("source-read", _add_navigation)
    app.connect("source-read", _unlink_folders)
    app.connect("build-finished", _add_index)
