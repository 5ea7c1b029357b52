import pytest
import yaml

from torchmatrix.exporting.run_options import RunOptions
from torchmatrix.model.container import Container
from torchmatrix.model.matrix import Launch

ENV = {"LR": "1e-4", "TEXT": "a\n$(B)", "HF_TOKEN": "hunter2"}


def files(user="7:8", is_built_in=True, tmpfs="/tmp:size=1g"):
    settings = Container(user, True, (tmpfs,), 64 << 20, ENV)
    return RunOptions("Torch2.8_x", "example.com/a:1", settings, Launch(), is_built_in).files()


def container_of(written):
    return yaml.safe_load(written["run/kubernetes.yaml"])["spec"]["containers"][0]


def test_a_pod_gets_what_its_image_does_not_hold():
    container = container_of(files())
    assert container["env"] == [
        {"name": "TEXT", "value": "a\n$$(B)"},
        {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "torch2-8-x", "key": "HF_TOKEN"}}},
    ]
    assert container["resources"] == {"limits": {"nvidia.com/gpu": 1}}
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["/dev/shm", "/tmp"]
    wanted = {"runAsUser": 7, "runAsGroup": 8, "runAsNonRoot": True, "readOnlyRootFilesystem": True}
    assert wanted.items() <= container["securityContext"].items()


@pytest.mark.parametrize("user", [None, "0", "app", "7:staff"])
def test_a_pod_claims_no_user_that_kubernetes_cannot_check(user):
    assert "runAsNonRoot" not in container_of(files(user))["securityContext"]


@pytest.mark.parametrize("is_built_in", [True, False])
def test_every_file_names_a_credential_and_none_holds_it(is_built_in):
    for text in files(is_built_in=is_built_in).values():
        assert "HF_TOKEN" in text
        assert "hunter2" not in text
        assert ("1e-4" in text) != is_built_in


def test_text_that_other_yaml_readers_take_for_a_number_is_quoted():
    assert 'value: "1e-4"' in files(is_built_in=False)["run/kubernetes.yaml"]


def test_a_pod_says_so_if_it_lacks_an_option_of_a_tmpfs():
    assert "applies only a size" in files(tmpfs="/tmp:noexec")["run/kubernetes.yaml"]
    assert "applies only a size" not in files()["run/kubernetes.yaml"]
