"""Slim records of what is in the cluster, and the cache that holds them."""

from dibs.model.amounts import Amounts as Amounts
from dibs.model.bookings.records import Booking as Booking
from dibs.model.cache import Cache as Cache
from dibs.model.config import Config as Config
from dibs.model.custom_resource import CustomResource as CustomResource
from dibs.model.maintenance import Maintenance as Maintenance
from dibs.model.nodes import Node as Node
from dibs.model.pods import PendingPlaceholder as PendingPlaceholder
from dibs.model.pods import PendingPod as PendingPod
from dibs.model.pods import Placeholder as Placeholder
from dibs.model.pods import Pod as Pod
from dibs.model.queues import Queue as Queue
from dibs.model.reservation_info import ReservationInfo as ReservationInfo
from dibs.model.reservations import Reservation as Reservation
from dibs.model.sets import ReservationSet as ReservationSet
from dibs.model.storage import StorageClass as StorageClass
from dibs.model.storage import Volume as Volume
from dibs.model.storage import VolumeClaim as VolumeClaim
from dibs.model.store import Store as Store
