"""Published sdists that take minutes to compile."""

from support.real import dated


def test_an_sdist_that_turns_out_to_need_cuda_gets_the_nearest_toolkit(own_root):
    script = "import pycuda.driver\nif __name__ == '__main__':\n    pass\n"
    machine = dated(own_root, {"requirements.txt": "torch==1.13.1\npycuda==2022.1\n", "main.py": script}, "2023-01-01")
    done = machine.cudaenv("setup", "--yes", "--nearest", "--arch", "8.6", "--json", timeout=1200)
    assert done.json["checks"] == [{"entry": "main.py", "ok": True, "error": None}]
