"""The flags of `dibs check`, and its exit status."""

from typing import Annotated

import typer

from dibs.cli import completion, errors, options, targets


def check(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Where to make the dry runs, if dibs is not installed yet.",
            show_default="the context's",
            autocompletion=completion.namespace_names,
        ),
    ] = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Tell whether dibs will work on this cluster, before or after installing it. It changes nothing.

    Each failure and warning comes with a remedy, and only a failure makes the exit status 1. A check that
    cannot be made is `not checked`, and says why, such as which right you lack. JSON has `passed` and the
    list `checks`, with `name`, `result`, `message` and `remedy`. A name can come more than once.

    `version` fails before Kubernetes 1.30. `crd` fails if the Reservation CRD is Koordinator's, or an
    installation lacks it, and warns if one of dibs's CRDs is missing or outdated. `pods` fails if admission
    refuses an ask, a hold or a bridge, or changes its requests, and warns if it refuses only a small hold, as
    a LimitRange does. `scheduler-name` fails if a pod may not name dibs. `leader` fails if no replica renews
    the Lease within 6 s. `webhook` fails if the API server does not reach it, and warns if it is off.

    `nodes` warns of Windows nodes, of a GPU pool with a taint that admission adds no toleration for, and of
    GPUs that only DRA serves before 1.34. It does not see a pool that has no nodes now. `other-schedulers`
    warns of pods that name a scheduler that dibs does not know. `kueue` fails if Kueue holds back dibs's pods
    or keeps a Job out of its booking, and warns if a ClusterQueue does not ask dibs, or Kueue's webhook
    covers dibs's namespaces. `installation` and `autoscalers` only inform. Karpenter is seen by its API
    group, and cluster-autoscaler by its status ConfigMap.

    Before installing, the dry runs are made as you, with the chart's defaults, and name no service account or
    priority class. Afterwards they go to the holds namespace with the Deployment's settings, as the operator
    if you may impersonate it. So a rule that spares administrators, or covers only some namespaces, may show
    only after installing. GKE Autopilot and AKS Automatic are not recognised by name, but `pods` or
    `scheduler-name` fails there.

    It needs no rights. To check everything, it needs list on deployments, nodes, pods, configmaps and
    resourceslices, get on the CRD and the Lease, and create on pods or impersonate on the service account
    dibs. Beside Kueue it also needs get on namespaces, and list on Kueue's queues, flavors and checks, on
    reservationqueues and on mutatingwebhookconfigurations.
    """
    with errors.reported():
        if namespace:
            targets.checked(namespace)
        from dibs.cli import connection
        from dibs.cli.check import survey, view
        from dibs.cli.output import console, dump

        report = view.report(connection.run(survey.take, context, kubeconfig, namespace))
    if output:
        dump(report, output)
    else:
        console().print(view.render(report))
    raise typer.Exit(0 if report["passed"] else 1)
