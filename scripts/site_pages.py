"""A MkDocs hook that adds the pages which are not in docs/: the top-level ones, the reference, and sources.

It reads the package without importing it, so the site builds with no compiler.
"""

import posixpath
import re
from functools import cache
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent
PACKAGES = ("fastls", "fastls.tune", "fastls.plot", "fastls.fmlp")
TOP_LEVEL = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
# A Markdown link to a file of the project: its path, and its anchor if it has one.
LINK = re.compile(r"(?<=\]\()(?!https?:)([\w./-]+)(#[\w-]+)?(?=\))")


@cache
def public_names() -> dict[str, list[griffe.Alias]]:
    """Each package's functions and classes. A lazy package lists them in its stub, which does not run."""
    root = griffe.load("fastls", search_paths=[ROOT / "python"], allow_inspection=False)
    packages = {name: root.modules_collection[name] for name in PACKAGES}
    return {
        name: [
            member
            for _, member in sorted(package.members.items(), key=lambda pair: pair[0].lower())
            if member.is_alias and (member.is_exported or not member.runtime) and not member.is_module
        ]
        for name, package in packages.items()
    }


def page_of(path: str) -> str:
    """The site's page for a file of the project."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return TOP_LEVEL.get(path, f"source/{path}.md")


def source_of(member: griffe.Alias) -> str:
    return Path(str(member.filepath)).relative_to(ROOT).as_posix()


def reference_page(member: griffe.Alias) -> str:
    path = source_of(member)
    # As HTML, since the check of links cannot see the anchors of highlighted lines.
    link = f'<a href="../source/{path}.html#line-0-{member.lineno}">{path}, line {member.lineno}</a>'
    return f"::: {member.path}\n\nSource: {link}\n"


def source_page(path: str) -> str:
    text, language = (ROOT / path).read_text(encoding="utf-8"), "python" if path.endswith(".py") else "text"
    return f'---\nsearch: {{exclude: true}}\n---\n# `{path}`\n\n````{language} linenums="1"\n{text}````\n'


def linked_files() -> set[str]:
    """The files of the project that its pages link to."""
    pages = [*TOP_LEVEL, *(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
    return {
        posixpath.normpath(posixpath.join(posixpath.dirname(page), path))
        for page in pages
        for path, _ in LINK.findall((ROOT / page).read_text(encoding="utf-8"))
    }


def reference_uri(member: griffe.Alias) -> str:
    """`Ridge` and `ridge` would be one file where letter case does not count."""
    return f"reference/{member.path}{'-class' if member.is_class else ''}.md"


def on_config(config: MkDocsConfig) -> None:
    reference = [
        {package: [{member.name: reference_uri(member)} for member in members]}
        for package, members in public_names().items()
    ]
    config.nav.insert(config.nav.index("migrating.md"), {"Reference": reference})


def on_files(files: Files, config: MkDocsConfig) -> None:
    members = [member for each in public_names().values() for member in each]
    sources = {path for path in linked_files() if page_of(path).startswith("source/")}
    pages = {page: (ROOT / path).read_text(encoding="utf-8") for path, page in TOP_LEVEL.items()}
    pages |= {reference_uri(member): reference_page(member) for member in members}
    pages |= {page_of(path): source_page(path) for path in sources | set(map(source_of, members))}
    for uri, content in pages.items():
        files.append(File.generated(config, uri, content=content))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """The manual's links are written for a reader of the checkout. This points them at the site's pages."""
    if "/" in page.file.src_uri:
        return markdown
    folder = "" if page.file.src_uri in TOP_LEVEL.values() else "docs"
    return LINK.sub(
        lambda link: page_of(posixpath.normpath(posixpath.join(folder, link[1]))) + (link[2] or ""), markdown
    )
