"""A control group's quota limits the threads, as in `docker run --cpus=1`."""

import os

import pytest

from sepcore._runner import cores

V1 = "cpu,cpuacct/{}cpu.cfs_{}_us"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/a/b:c", {"a/cpu.max": "400000 100000"}, 4),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "400000 100000"}, 4),
        ("0::/seen/from/the/host", {"cpu.max": "20000 100000"}, 1),
        (
            "4:cpu,cpuacct:/x\n3:cpuset:/",
            {V1.format("x/", "quota"): "200000", V1.format("x/", "period"): "100000"},
            2,
        ),
        ("4:cpu,cpuacct:/", {V1.format("", "quota"): "-1", V1.format("", "period"): "100000"}, 64),
        ("4:cpuacct,cpu:/", {V1.format("", "quota"): "300000", V1.format("", "period"): "100000"}, 3),
        (None, {}, 64),
    ],
)
def test_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {**files, **({"membership": membership} if membership else {})}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cores, "_quotas", cores._quotas.__wrapped__)
    assert cores.available_cores() == expected
