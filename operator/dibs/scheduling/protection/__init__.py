"""The class dibs-owner keeps kube-scheduler off an owner. Anywhere else, a pod has its own priority."""
