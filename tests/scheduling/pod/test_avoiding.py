"""What a status says of an ask that dibs has kept off nodes."""

from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.pod.avoiding import Avoided


def test_the_affinity_that_dibs_has_added_is_not_blamed_on_the_template():
    avoided = Avoided({"n1": UnfitReason("booked")}, wasted=0, refused=True)
    said = avoided.explain("0/6 nodes are available: pod affinity terms conflict. not found")
    assert said == "No node is left that it may use. dibs keeps it off 1 of the nodes (n1: booked)."
