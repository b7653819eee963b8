"""The pinned versions of the programs that the sandbox runs."""

KUBERNETES = "1.34.3"
SUPPORTED_KUBERNETES = (KUBERNETES, "1.30.3")
ETCD = "3.4.16"
HELM = "4.2.0"
