"""Stand-in wheels on local indexes, and projects that build with nothing to download."""

import json
import zipfile
from pathlib import Path

# A whole build backend. It takes the package's metadata from `metadata.txt`, as if from a setup.py.
BACKEND = """
import email, pathlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    text = "Metadata-Version: 2.1\\nVersion: 1\\n" + pathlib.Path("metadata.txt").read_text()
    name = email.message_from_string(text)["Name"]
    with open("builds.log", "a") as log:
        log.write("built\\n")
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.pth", str(pathlib.Path.cwd()))
        wheel.writestr(f"{name}-1.dist-info/METADATA", text)
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", f"{name}.pth,,\\n" + "".join(
            f"{name}-1.dist-info/{file},,\\n" for file in ("METADATA", "WHEEL", "RECORD")))
    return f"{name}-1-py3-none-any.whl"

build_editable = build_wheel
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def write_package(folder, name, *requires, extras=(), pyproject=""):
    """A project whose dependencies only its build backend knows."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"Name: {name}", *(f"Provides-Extra: {extra}" for extra in extras)]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    (folder / "metadata.txt").write_text("\n".join(lines) + "\n")
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text(BUILD_SYSTEM + pyproject)


class Index:
    """A package index in a folder."""

    def __init__(self, folder):
        self.folder = folder
        self.url = folder.as_uri()
        folder.mkdir(parents=True)

    def add(self, name, version, *requires, files=None, python="py3"):
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        contents = {
            f"{module}/__init__.py": "",
            **(files or {}),
            f"{info}/METADATA": fields + "".join(f"Requires-Dist: {each}\n" for each in requires),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {python}-none-any\n",
        }
        contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
        page = self.folder / name
        page.mkdir(exist_ok=True)
        path = page / f"{module}-{version}-{python}-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in contents.items():
                wheel.writestr(member, text)
        links = (f'<a href="{each.name}">{each.name}</a>\n' for each in page.glob("*.whl"))
        (page / "index.html").write_text("<!DOCTYPE html>\n" + "".join(links))
        return path

    def add_torch(self, version, *requires, cuda=None):
        """The stand-in torch, which is enough to run the plugin on cpu."""
        files = {
            "torch/__init__.py": Path(__file__).with_name("stand_in_torch.py").read_text(),
            "torch/machine.json": json.dumps({"cards": [], "fault": None}),
            "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = None\nxpu = None\n",
        }
        self.add("torch", version, *requires, files=files)
