"""Reading versions and pins. These run on every platform."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import is_prefix, parse_cuda
from cudaenv.catalog import facts
from cudaenv.selection import pin


@pytest.mark.parametrize(
    ("word", "version"),
    [
        *[(word, "11.8") for word in ("11.8", "cu118", "CU118", "cuda-11.8", "CUDA11.8", "v11.8", "cuda118")],
        *[("cu90", "9.0"), ("cu92", "9.2"), ("cu102", "10.2"), ("cu130", "13.0"), ("cu12", "12"), ("cu1210", "12.10")],
        *[("11", "11"), ("9.0.176", "9.0.176"), ("11.8.", None), ("../11.8", None), ("١١.٨", None), ("", None)],
    ],
)
def test_spellings(word, version):
    assert parse_cuda(word) == version


def test_a_prefix_matches_whole_parts():
    assert is_prefix("12.1", "12.1.1")
    assert not is_prefix("12.1", "12.10.0")


def test_options_take_any_case_and_spacing(tmp_path):
    (tmp_path / "pin").write_text("# why\n\n'cu118'\nGCC = 10\n CuDNN=8 \narch = 7.0, 8.6+ptx # comment")
    assert pin.read(tmp_path / "pin") == (pin.Request("11.8", "10", "8", "7.0;8.6+PTX"), f"{tmp_path / 'pin'}:3")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("11.8\n12.1", ":2: '12.1' is a second version"),
        ("11.8\nnvcc=1", ":2: unknown key"),
        ("11.8\ngcc=/bin/sh", ":2: '/bin/sh' is not a value for gcc"),
        ("11.8\ngcc=9\ngcc=10", ":3: gcc is given twice"),
        ("11.8\nformat=2", ":2: '2' is not a value for format"),
        ("# nothing", ":1: there is no version"),
        pytest.param("11.8\n" + "#" * 65536, "larger than 64 KiB", id="huge"),
    ],
)
def test_refusals_name_the_line(tmp_path, text, complaint):
    (tmp_path / "pin").write_text(text)
    with pytest.raises(CudaenvError, match=complaint):
        pin.read(tmp_path / "pin")


requests = st.builds(
    pin.Request,
    st.sampled_from(["11.8", "9.0.176", "12", "torch", "cluster-11.3"]),
    st.sampled_from([None, "10", "11.4", "system"]),
    st.sampled_from([None, "8", "9.1.0"]),
    st.sampled_from([None, "8.6", "7.0;9.0a+PTX"]),
    st.sampled_from([None, "14.29", "14.44+unsupported"]),
    st.sampled_from([None, "on", "off"]),
    st.sampled_from([None, "on"]),
    st.sampled_from([None, "on", "off"]),
)


@given(
    requests,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_request_survives_any_way_of_saving(tmp_path_factory, request_, encoding, newline):
    path = tmp_path_factory.getbasetemp() / "saved-pin"
    path.write_bytes(newline.join(["# café", *request_.lines()]).encode(encoding))
    assert pin.read(path)[0] == request_ == pin.parse_word(request_.word(), "a variable")


@given(st.text(alphabet="0189.:=/ $`'\"\\;()gcarhtPX+#\n\0é-", max_size=30))
def test_any_text_is_refused_or_becomes_plain_words(text):
    try:
        request = pin.parse_word(text, "a variable")
    except CudaenvError as error:
        assert str(error).startswith("a variable: ")
    else:
        assert not set(request.word()) & set("/ $`'\"\\()\n\0")


def test_nearest_versions():
    assert facts.nearest("12.7") == ["12.6", "12.8"]
    assert facts.nearest("118") == ["11.8"]
    assert facts.nearest("12.1.9") == ["12.1.0", "12.1.1"]
    assert [facts.is_plausible(v) for v in ("11.9", "7.5", "99.0", "13.9", "14.0", "11.8.89")] == [False] * 3 + [
        True
    ] * 3


def test_writing_keeps_every_line_that_it_does_not_change(tmp_path):
    path = tmp_path / "pin"
    path.write_text("11.8  # for the paper\n\n# why\nGCC = 10\nformat=1\narch=7.0 # V100\nlibs=on\n")
    pin.write(path, pin.read(path)[0]._replace(version="12.1", arch="8.0", libs=None, repair="on"))
    assert path.read_text() == "12.1 # for the paper\nrepair=on\n\n# why\nGCC = 10\nformat=1\narch=8.0 # V100\n"
