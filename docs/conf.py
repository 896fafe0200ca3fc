"""The manual as a site: `sphinx-build docs site`. The pages are plain Markdown."""

import ast
import inspect
import pkgutil
import shutil
from pathlib import Path

from sphinx.util import logging

import texturekit

project = html_title = "texturekit"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
source_suffix = {".md": "markdown", ".rst": "restructuredtext", ".py": "markdown"}
exclude_patterns = ["conf.py", "images", "_site"]
templates_path = ["_site/templates"]
myst_heading_anchors = 3

html_theme = "furo"
html_static_path = ["_site/static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_domain_indices = False
copybutton_exclude = ".gp, .go"  # The prompts and the output of a doctest.

default_role = "py:obj"
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # Expanded, an alias such as ArrayLike fills a screen.
maximum_signature_line_length = 90
napoleon_attr_annotations = napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
toc_object_entries_show_parents = "hide"


def render_example_page(app, page, source):
    """Render an example script as a page, so that links to it work as in the repository."""
    path = Path(app.env.doc2path(page))
    if path.suffix == ".py":
        summary = ast.get_docstring(ast.parse(source[0])).splitlines()[0]
        image_path = f"../images/{path.stem}.jpg"
        source[0] = "\n\n".join(
            [
                f"# {path.name}",
                f"{summary} [Download it](path:{path.name}).",
                f"![What it draws]({image_path})" if (path.parent / image_path).exists() else "",
                f"````python\n{source[0]}````",
            ]
        )


def set_public_base(app, name, cls, options, bases):
    """List `Descriptor` as the base class instead of the private intermediate classes."""
    if issubclass(cls, texturekit.Descriptor):
        bases[:] = [texturekit.Descriptor]


def report_missing_names(app, env):
    """Warn about each exported name that the API reference lacks."""
    entries = env.domains.python_domain.objects.items()
    kinds = ("class", "data", "exception", "function")
    documented = [pkgutil.resolve_name(name) for name, entry in entries if entry.objtype in kinds]
    for name, value in _iter_exports(texturekit):
        if not any(value is each for each in documented):
            logging.getLogger(__name__).warning(f"{name} is missing from docs/api.rst")


def _iter_exports(module):
    for name in getattr(module, "__all__", ()):
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from _iter_exports(value)
        else:
            yield f"{module.__name__}.{name}", value


def setup(app):
    # autosummary generates one page per name here, and does not delete stale pages.
    shutil.rmtree(app.srcdir / "api", ignore_errors=True)
    app.connect("source-read", render_example_page)
    app.connect("autodoc-process-bases", set_public_base)
    app.connect("env-check-consistency", report_missing_names)
