import json

from dfpn.graph.parameters import parameters_of
from dfpn_components.request import Request


def test_braces_in_json_are_no_placeholder_and_read_as_they_were():
    reading = {"rename": {"truck": "{{{$.python3}}}"}, "ignore": ["{{workflow.uid}}"]}
    text = json.dumps(reading)
    passed = parameters_of(Request(recipes=["dfpn-n", text], workers=2, reading=reading))
    assert "{{" not in json.dumps(passed)
    assert json.loads(passed["reading"]) == json.loads(passed["recipes"][1]) == reading
    assert (passed["recipes"][0], passed["workers"]) == ("dfpn-n", 2)
    assert Request(**passed).reading == Request(reading=reading).reading
