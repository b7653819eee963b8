"""The labels by which the Jobs of JobSets keep a domain, such as a rack, to themselves."""

# JobSet's own, on pods. A Job's first pod repels those of other Jobs that have the same priority.
JOB_KEY = "jobset.sigs.k8s.io/job-key"
PRIORITY = "jobset.sigs.k8s.io/priority"
# In a Booking's template, this stands for the key of such a group of pods. Its anti-affinity may select this
# label in other namespaces too, as it then binds only those who ask for the same.
EXCLUSIVE = "dibs.dev/exclusive"
