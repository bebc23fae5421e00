"""MkDocs hooks. The pages link to files outside docs/, as they would in a clone; here those become pages too."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")


def page_of(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return (
        "index.md" if path == ROOT / "README.md" else f"{'-'.join(path.relative_to(ROOT).parts).removesuffix('.md')}.md"
    )


def target(source: Path, link: str) -> Path:
    return Path(os.path.normpath(source.parent / link))


def markdown_of(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return LINK.sub(lambda link: page_of(target(path, link[0])), text)
    return f"# {path.relative_to(ROOT)}\n\n````{path.suffix[1:]}\n{text}````\n"


def on_files(files, config):
    waiting, seen = [*ROOT.glob("*.md"), *DOCS.glob("*.md")], set()
    while waiting:
        if (path := waiting.pop()) in seen or not path.is_file():  # the strict build reports a link to nothing
            continue
        seen.add(path)
        if path.suffix == ".md":
            waiting += [target(path, link) for link in LINK.findall(path.read_text(encoding="utf-8"))]
        if not path.is_relative_to(DOCS):
            files.append(File.generated(config, page_of(path), content=markdown_of(path)))
    return files


def on_page_markdown(markdown, page, **_):
    return markdown if page.file.generated_by else markdown_of(DOCS / page.file.src_uri)
