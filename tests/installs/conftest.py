import pytest
from support.index import Index
from support.machine import write
from support.server import Server


@pytest.fixture
def index(machine):
    (machine.folder / "index").mkdir()
    with Server(machine.folder / "index") as server:
        machine.env |= {"CUDAENV_PYPI_MIRROR": f"{server.url}/pypi", "CUDAENV_TORCH_MIRROR": f"{server.url}/torch"}
        index = Index(machine, server)
        index.add_tools()
        write(machine.project / ".python-version", index.python)
        yield index
