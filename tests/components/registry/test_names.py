from mlflow.utils.validation import _validate_metric_name

from dfpn_components.registry.names import key_part


def test_any_class_name_gives_a_valid_key_of_its_own():
    names = ["car (parked)", "car [parked]", "car _parked_", "a,b@c", "../x", "车", "x" * 300]
    keys = {f"coco/class/{key_part(name)}/AP" for name in names}
    assert len(keys) == len(names)
    for key in keys:
        _validate_metric_name(key)
