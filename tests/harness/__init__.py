"""What the end-to-end tests run on: a shared sandbox, a handle on it, an auditor and a real kubelet.

The fixtures, in tests/conftest.py:

- `kube`: the shared sandbox with no nodes and a ready operator, cleaned after each test
  (`tests/harness/kube.py`).
- `expect`: the steps that tests are written in, each waiting for a state (`tests/harness/expect.py`).
- `configure`: upgrades the shared release with chart values in the middle of a test. For a whole test or
  module, use `pytest.mark.values("KEY=VALUE")`: tests with the same values share one upgrade.
- `real_node`: the name of a node in that cluster with a real kubelet, containerd, and ten of
  `example.com/device`.
- `gpus`: a DeviceClass, claim templates, and steps for nodes whose GPUs DRA serves (`tests/harness/gpus.py`).
- `kueue`: a stand-in for Kueue, with quota, checks, preemption and topology-aware scheduling for Jobs and
  plain pods (`tests/harness/kueue`).
- `bare_kube`: a cluster of the test's own, without the chart.
- `no_cluster`: stops the shared sandbox, for a test that starts another. Such tests run last.

The shared sandbox's operator, and `dibs` in `terminal` and `expect`, start as forks (forking.py). The guides,
`kubectl dibs` and the tests of starting and stopping run the real commands. Kubernetes and Helm run with
GOGC=400 unless you set it, which trades memory for CPU. audit.py has the auditor's rules.

- `./dev test` runs the linters, and all tests but those marked `slow` or `in_cluster`.
- `./dev test -m slow` runs the fault suite, the guides, the random weeks, and whatever else takes long or
  restarts the operator or the cluster. SLOW in tests/conftest.py lists the folders. The tests of alerts fetch
  Prometheus from conda-forge.
- `./dev test -m in_cluster` runs the image on a real kubelet: see tests/in_cluster/test_life.py.
- `.ci/run` installs the Debian packages for that, and runs all three.
- `DIBS_TEST_KUBERNETES=1.30.3 ./dev test tests` runs every test on the older Kubernetes.

The real node needs root on Debian. Elsewhere its tests are skipped, or fail if CI=true. With `real_node`, its
pods have no network, and its only image is a busybox under the name registry.k8s.io/pause:3.10, so a pod can
run `sh -c`.
"""
