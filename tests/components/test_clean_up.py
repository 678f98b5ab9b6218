"""What the webhook is told of a run that failed."""

import os

import pytest
from pydantic import BaseModel

from dfpn_components.pipeline import run_step, step_context
from dfpn_components.steps.clean_up import clean_up
from dfpn_core.errors import UserError


@pytest.fixture
def told(webhook, monkeypatch):
    monkeypatch.setenv("DFPN_WEBHOOK_URL", webhook.url)
    monkeypatch.setenv("DFPN_RUN", "one")
    monkeypatch.setenv("DFPN_EVENTS", os.devnull)

    def told():
        clean_up(step_context(), "boats")
        assert webhook.calls[-1]["status"] == "failed"
        return webhook.calls[-1]["failure"]

    return told


class Done(BaseModel):
    pass


def test_it_hears_of_the_step_that_died_and_not_of_one_whose_retry_succeeded(told):
    endings = [UserError("A blip."), None, SystemExit()]

    def step(context, number: int):
        if ending := endings.pop(0):
            raise ending
        return Done()

    with pytest.raises(UserError):
        run_step(step, number=1)
    assert told() == "step: A blip."
    run_step(step, number=1)
    with pytest.raises(SystemExit):
        run_step(step, number=2)
    assert told().startswith("step: The step was stopped, ran out of memory")


def test_it_hears_that_storage_is_down(told, s3, monkeypatch, capfd):
    monkeypatch.setenv("DFPN_STORAGE", s3)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setattr("dfpn_core.buckets.S3_ATTEMPTS", 1)
    assert told().startswith(f"Cannot use {s3}")
    # Arrow says this of an upload that outlived its file, which on a busy machine is a crash.
    assert "ignored when destroying" not in capfd.readouterr().err


def test_it_hears_which_settings_a_pod_lacks(told, monkeypatch):
    monkeypatch.delenv("DFPN_EVENTS")
    assert "DFPN_STORAGE in the ConfigMap dfpn" in told()
    assert "auth_token in the Secret dfpn-ray" in told()
