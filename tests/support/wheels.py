"""Stand-in wheels, in the layout of a Python index."""

from support.machine import write
from support.replicas import sha256, zip_bytes


def publish(index, name, version, files, requires=(), tags="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    own = {"METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires)}
    own |= {"WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tags}\n", "RECORD": ""}
    data = zip_bytes(files | {f"{stem}.dist-info/{key}": text for key, text in own.items()})
    folder = write(index / name / f"{stem}-{tags}.whl", data).parent
    links = (
        f'<a href="{path.name}#sha256={sha256(path.read_bytes())}">{path.name}</a>' for path in folder.glob("*.whl")
    )
    write(folder / "index.html", f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>")
