"""Writes the plug-in files. It works from a clone, since the packages hold its source and lock.

python -m crystal_mcp.interfaces.clients.packaging                        the repository's own
python -m crystal_mcp.interfaces.clients.packaging dist [--repository URL]  the other formats
"""

import hashlib
import json
import shutil
import sys
import zipfile
from argparse import ArgumentParser
from pathlib import Path

from crystal_mcp.errors import CrystalError, InvalidInput
from crystal_mcp.interfaces import assets
from crystal_mcp.interfaces.clients import manifests
from crystal_mcp.interfaces.clients.manifests import Documents
from crystal_mcp.interfaces.clients.plugins import LAUNCHER

CLONE = assets.folder("skills").parent
SOURCE_FILES = ("pyproject.toml", "uv.lock", "README.md", "LICENSE", LAUNCHER)
SOURCE_FOLDERS = ("crystal_mcp", "skills", "web")

Files = dict[str, bytes]


def rendered(documents: Documents) -> Files:
    return {
        path: f"{json.dumps(values, indent=2)}\n".encode() for path, values in documents.items()
    }


def build(folder: Path, repository: str | None = None) -> list[Path]:
    """The formats that need files at the top of their folder, or the repository's address."""
    if repository:
        manifests.github_names(repository)  # refuses a wrong one before anything is written
    source = source_files()
    packages = {
        folder / "agent-plugin": manifests.of_agent_plugin(),
        folder / "gemini-extension": manifests.of_gemini_extension(),
    }
    for package in packages:
        if package.exists() and not (package / LAUNCHER).exists():
            raise InvalidInput(f"{package} holds something else. Name another folder.")
    for package, documents in packages.items():
        shutil.rmtree(package, ignore_errors=True)
        write(package, source | rendered(documents))
    bundle = folder / manifests.BUNDLE
    _zip(bundle, source | rendered(manifests.of_bundle()))
    written = [*packages, bundle]
    if repository:
        digest = hashlib.sha256(bundle.read_bytes()).hexdigest()
        written += write(folder, rendered(manifests.of_registry(repository, digest)))
    return written


def source_files() -> Files:
    inside = (file for name in SOURCE_FOLDERS for file in (CLONE / name).rglob("[!.]*"))
    files = [file for file in inside if file.is_file() and file.suffix != ".pyc"]
    files += [CLONE / name for name in SOURCE_FILES]
    return {file.relative_to(CLONE).as_posix(): file.read_bytes() for file in sorted(files)}


def write(folder: Path, files: Files) -> list[Path]:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return [folder / name for name in files]


def _zip(archive: Path, files: Files) -> None:
    """With no dates, so that the same source gives the digest that the registry was told."""
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)


def main() -> None:
    parser = ArgumentParser(description="Write crystal's plug-in files.")
    parser.add_argument("folder", nargs="?", type=Path, help="build the other formats in it")
    parser.add_argument("--repository", metavar="URL", help="on GitHub, for server.json")
    options = parser.parse_args()
    if not (CLONE / LAUNCHER).exists():
        parser.error("run this from a clone of the repository")
    if options.repository and not options.folder:
        parser.error("--repository needs a folder to build in")
    try:
        if options.folder:
            written = build(options.folder, options.repository)
        else:
            written = write(CLONE, rendered(manifests.of_repository()))
    except (CrystalError, OSError) as error:
        sys.exit(str(error))
    print(*written, sep="\n")


if __name__ == "__main__":
    main()
