"""The manual's snippets run, and the links lead somewhere."""

import inspect
import re
from pathlib import Path

import pytest

import fastls

ROOT = Path(__file__).parent.parent
pages = pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)


@pages
def test_snippets_run(page, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    threads = fastls.config()["threads"]
    try:
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            # The blank lines make a traceback give the page's own line numbers.
            exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), namespace)
    finally:
        fastls.set_num_threads(threads)
        plt.close("all")


PUBLIC = [getattr(module, name) for module in (fastls, fastls.tune) for name in module.__all__]


@pytest.mark.parametrize("value", PUBLIC, ids=lambda value: value.__name__)
def test_the_source_of_a_public_name_can_be_found(value):
    assert re.search(rf"^(class|def) {value.__name__}\b", inspect.getsource(value), re.MULTILINE)


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pages
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
