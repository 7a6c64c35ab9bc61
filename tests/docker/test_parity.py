"""Real toolkits, in containers and out. Building their images takes minutes."""

import json

import pytest

pytestmark = [pytest.mark.docker, pytest.mark.toolkit]

SAMPLE = "edge and (batch-of-one or beside or truncated or rate-8000 or sample)"


@pytest.mark.parametrize(
    "selection",
    [
        ("kaldi/chain-e2e", "-k", SAMPLE),
        ("transformers/wav2vec2-ctc", "-k", SAMPLE),
        ("mxnet", "-k", "mxnet-8065"),  # on Python 2.7
    ],
    ids=lambda selection: selection[0],
)
def test_a_container_gives_the_same_verdicts_and_signatures(engine, project, selection):
    found = {}
    for runtime in ("local", "docker"):
        stdout, stderr = project.start(
            "oddclip", "run", *selection, "--runtime", runtime, "--json"
        ).communicate()
        results = json.loads(stdout).get("results")
        assert results, stderr
        assert {result["runtime"] for result in results} == {runtime}
        found[runtime] = {
            (each["step"], each["case"]): (each["verdict"], each["signature"]) for each in results
        }
    assert found["docker"] == found["local"]
    verdicts = {verdict for verdict, _ in found["docker"].values()}
    assert verdicts >= {"trained", "crashed"}
    assert "error" not in verdicts
