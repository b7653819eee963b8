"""The end of a reservation or a set that is tied to a Job by the annotation dibs.dev/until-job.

What becomes of the Job before a set's first window ends nothing: it may be a trial, or be applied anew.
Nor does its absence end the set of a Booking that would start the next Job of that name.
"""

import math

from dibs.model import Cache, CustomResource, ReservationSet

# A Job that is applied together with its reservation may come a little later.
GRACE_SECONDS = 30


def message(cache: Cache, tied: CustomResource, now: float) -> str:
    """Why it ends now, if it does."""
    if (job := cache.jobs.get(tied.job)) and job.finished:
        start = _first_start(tied)
        was_a_trial = job.finished_at < start and (tied.starts_workload or tied.created < start)
        return "" if was_a_trial else f"Job {tied.job} has ended"
    return f"Job {tied.job} does not exist" if now >= due(cache, tied) else ""


def due(cache: Cache, tied: CustomResource) -> float:
    missing = tied.job and not (tied.job_error or tied.starts_workload) and tied.job not in cache.jobs
    return max(tied.created, _first_start(tied)) + GRACE_SECONDS if missing else math.inf


def _first_start(tied: CustomResource) -> float:
    schedule = tied.schedule if isinstance(tied, ReservationSet) else None
    first = schedule.pending(tied.created) if schedule else None
    return first.start if first else 0
