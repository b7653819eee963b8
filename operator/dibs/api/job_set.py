"""The labels by which the Jobs of JobSets keep a domain, such as a rack, to themselves."""

# JobSet's own, on pods. A Job's first pod repels those of other Jobs that have the same priority.
JOB_KEY = "jobset.sigs.k8s.io/job-key"
PRIORITY = "jobset.sigs.k8s.io/priority"

# For exclusive topology.
EXCLUSIVE = "dibs.dev/exclusive"
"""Label in a Booking's template, which stands for the key of a group of pods that keeps a domain to itself.
Its anti-affinity may select this label in other namespaces too, as it then binds only those who ask for
the same."""
