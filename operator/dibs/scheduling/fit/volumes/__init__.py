"""What a pod's volumes demand of its node, read as kube-scheduler reads them."""

from dibs.scheduling.fit.volumes.checks import out_of_reach as out_of_reach
from dibs.scheduling.fit.volumes.checks import unbound as unbound
from dibs.scheduling.fit.volumes.checks import unfit_reason as unfit_reason
from dibs.scheduling.fit.volumes.checks import unready as unready
from dibs.scheduling.fit.volumes.checks import unsupported as unsupported
from dibs.scheduling.fit.volumes.matching import to_bind as to_bind
from dibs.scheduling.fit.volumes.matching import unsettled as unsettled
from dibs.scheduling.fit.volumes.topology import fingerprint as fingerprint
from dibs.scheduling.fit.volumes.topology import steer as steer
