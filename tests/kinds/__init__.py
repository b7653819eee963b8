"""`book` and `reserve` for each kind of workload, with pods as its controller makes them.

Each pod must join a member of just its size on a full cluster: in memory, or also on a real API server and
scheduler with a stand-in CRD. The built-in kinds run with Kubernetes' own controllers. For the others, this
is the source that was read, where their pods are tested, and how many of the project's samples were drafted
and refused:

- RayCluster, RayJob, RayService (KubeRay 1.7): API server; RayService in memory. 79 drafted, 8 refused.
- TrainJob (Kubeflow Trainer, August 2026): memory. For MPI runtimes and patches, only the draft is tested. 4
  drafted, 4 refused.
- PyTorchJob, TFJob, XGBoostJob, PaddleJob, JAXJob, MPIJob (Training Operator 1.9, MPI Operator of July 2026):
  pyTorchJob on the API server, the others in memory. 17 drafted, 15 refused.
- JobSet (JobSet, August 2026): API server, with exclusive topology and a webhook like JobSet's. 6 drafted, 25
  refused.
- LeaderWorkerSet (LeaderWorkerSet, August 2026): memory, with exclusive topology. 13 drafted, 3 refused.
- SparkApplication (Spark Operator 2.5, and Spark's executor pods): API server. 9 drafted, 3 refused.
- Argo Rollout (Argo Rollouts, August 2026): memory. 6 drafted, 14 refused.
- Knative Service (Knative Serving, August 2026): memory.
- InferenceService, LLMInferenceService (KServe, August 2026): memory. 6 drafted, 69 refused.
- Argo Workflow, Volcano Job, RayCronJob, ScheduledSparkApplication: all 4 refused.

The 285 samples were drafted with no cluster, and none caused an error. Of the refused ones, 59 request
nothing, and KServe's need the Deployments that its controller would have made. One draft is wrong: a
RayCluster for Volcano that nothing marks as such, which dibs refuses only once it has a pod.
"""
