import json

from pipelines.parameters import Parameters


def test_braces_in_json_are_no_placeholder_and_read_as_they_were():
    reading = {"rename": {"truck": "{{{$.python3}}}"}, "nested": {"a": {"b": "{{workflow.uid}}"}}}
    text = json.dumps(reading)
    passed = Parameters([], ["dfpn-n", text], [], 0, 2, "a", False, text, 0, 0).for_kubeflow()
    assert "{{" not in json.dumps(passed)
    assert json.loads(passed["reading"]) == json.loads(passed["recipes"][1]) == reading
    assert (passed["recipes"][0], passed["workers"]) == ("dfpn-n", 2)
