import numpy as np
import pandas as pd
import pytest

from intersubject.errors import InputError
from intersubject.study.gather import as_study

DATA = list(np.random.default_rng(0).normal(size=(2, 30, 3)))


def named(tmp_path, text, header=None):
    (tmp_path / "regions.txt").write_text(text)
    data = [pd.DataFrame(values, columns=header) for values in DATA]
    return as_study(data, region_info=tmp_path / "regions.txt")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,volume,value\nV1,9,0.7\nMT,2,0.1\nA1,5,0.4\n", ("V1", "MT", "A1")),
        ("label,name\n4,V1\n17,MT\n53,A1\n", ("V1", "MT", "A1")),
        ("ROI,network\n5,1\n6,1\n7,2\n", ("5", "6", "7")),
        ("name\n1.10\n1.1\n02\n", ("1.10", "1.1", "02")),
        ("Left insula\nRight insula\nnone\n", ("Left insula", "Right insula", "none")),
        ("0 Unknown 0 0\n1 V1 9 0\n2  MT 3 0\n3 A1 1 0\n", ("V1", "MT", "A1")),
    ],
)
def test_unnamed_columns_take_the_tables_names_in_order(tmp_path, text, expected):
    assert named(tmp_path, text).regions[0] == expected


def test_label_numbers_out_of_order_need_the_data_to_have_them(tmp_path):
    text = "id\tname\tnetwork\n17\tMT\tnone\n4\tV1\t1\n53\tA1\t\n99\tPCC\t1\n"
    with pytest.raises(InputError, match="not in the order of its label numbers"):
        named(tmp_path, text[:-9])
    study = named(tmp_path, text, header=[4, 17, 53])
    assert study.regions[0] == ("V1", "MT", "A1")
    assert study.region_info["network"].fillna("?").tolist() == ["1", "none", "?"]
    assert study.dropped[0].reason == "no recording has PCC"
    with pytest.raises(InputError, match="line 5: region 4 is listed twice"):
        named(tmp_path, text.replace("99", "4"), header=[4, 17, 53])


def test_headers_that_count_from_0_and_from_1_are_not_matched():
    headers = list("012"), list("123")
    with pytest.raises(InputError, match="from 0 but subject 2 from 1"):
        as_study([pd.DataFrame(x, columns=h) for x, h in zip(DATA, headers, strict=True)])
