"""Stand-in wheels, in the layout of a Python index."""

from support.machine import write
from support.replicas import sha256, zip_bytes


def publish(index, name, version, files, requires=(), tags="py3-none-any", **facts):
    """`facts` are what the page says of the file: upload_time, yanked, requires_python."""
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    own = {"METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires)}
    own |= {"WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tags}\n"}
    files = files | {f"{stem}.dist-info/{key}": text for key, text in own.items()}
    record = f"{stem}.dist-info/RECORD"
    data = zip_bytes(files | {record: "".join(f"{member},,\n" for member in (*files, record))})
    wheel = write(index / name / f"{stem}-{tags}.whl", data)
    attributes = "".join(f' data-{key.replace("_", "-")}="{value}"' for key, value in facts.items())
    write(wheel.with_suffix(".link"), f'<a href="{wheel.name}#sha256={sha256(data)}"{attributes}>{wheel.name}</a>')
    links = "".join(path.read_text() for path in sorted(wheel.parent.glob("*.link")))
    write(wheel.with_name("index.html"), f"<!DOCTYPE html><html><body>{links}</body></html>")
    return wheel
