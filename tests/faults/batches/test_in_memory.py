"""Something goes wrong at each write of each kind of batch, on the API server in memory."""

import itertools
from functools import partial

import pytest

from tests.fake.api_server import stamp
from tests.faults.batches.faults import LATE, after_it, fail, kill, lose_reply
from tests.faults.batches.lab import play
from tests.faults.batches.scenes import KINDS, UNSEEN_PODS, Scene

WITH_OWNERS = ("scale-up", "single-use", "members", "mixed")


def delete_owner(lab, scene):
    lab.delete("Pod", scene.owners[1])


def delete_reservation(index, lab, scene):
    lab.delete("Reservation", scene.reservations()[index].name)


def expire_reservation(index, lab, scene):
    found = lab.server.find("reservations", scene.reservations()[index].name)
    lab.server.patch("reservations", found, spec={"expires": stamp(lab.server.clock() - 1)})


async def begin(lab, kind):
    scene = Scene(lab, kind, "n")
    await lab.play(scene.prepare())
    await lab.rest(lambda: True)
    lab.scheduler.paused = True
    await lab.play(scene.ask())
    lab.pause()
    lab.scheduler.paused = False
    lab.scheduler.run()
    await lab.play(scene.begin())
    lab.writes.clear()
    return scene


def at_each_write(kind, fault, done=Scene.is_done, **options):
    """Play the scene again and again, with the fault one write later, until that is past the last."""

    async def script(number, lab):
        scene = await begin(lab, KINDS[kind])
        lab.faults[number] = partial(fault, lab, scene)
        lab.resume()
        await lab.rest(lambda: done(scene), scene.nudge)
        if done is Scene.is_done and not scene.kind.once:  # What a single owner leaves over is free.
            assert not scene.thieves(), lab.report("a stranger got in")
        return not lab.faults

    for number in itertools.count(1):
        try:
            if not play(partial(script, number), seed=number, **options):
                break
        except AssertionError as error:
            error.add_note(f"The fault came at write {number}.")
            raise
    assert number > 4, "the scene has next to no writes"


@pytest.mark.parametrize("kind", KINDS)
def test_a_kill_after_any_write_is_repaired(kind):
    at_each_write(kind, kill)


@pytest.mark.parametrize("kind", ["single-use-no-slot", "asks-no-slot"])
def test_so_it_is_when_the_next_leader_takes_long(kind):
    at_each_write(kind, kill, downtime=15)


@pytest.mark.parametrize("kind", ["mixed", "scale-down"])
def test_so_it_is_where_bridges_linger(kind):
    at_each_write(kind, kill, minor="30")


@pytest.mark.parametrize(
    ("kind", "fault", "late"),
    [
        ("mixed", fail, "pods late"),
        ("mixed", lose_reply, "reservations late"),
        ("asks", fail, "reservations late"),
        ("rollout", lose_reply, "pods late"),
    ],
)
def test_any_write_may_fail_or_lose_its_reply_while_a_watch_lags(kind, fault, late):
    at_each_write(kind, fault, lags=LATE[late])


@pytest.mark.parametrize("kind", ["scale-up", "single-use"])
def test_after_any_write_an_owner_may_be_deleted(kind):
    at_each_write(kind, after_it(delete_owner), Scene.has_served_all)


@pytest.mark.parametrize("index", [0, 2])
def test_after_any_write_one_reservation_may_be_deleted_while_dibs_is_down(index):
    at_each_write("mixed", after_it(partial(delete_reservation, index), kill), Scene.has_served_all)


@pytest.mark.parametrize("index", [0, 2])
def test_a_member_that_is_deleted_in_mid_swap_costs_the_others_nothing(index):
    def others_are_held(scene):
        others = [each for each in scene.reservations() if f"-work-{index}-" not in each.name]
        return [each.ready for each in others] == [True, True]

    at_each_write("asks", after_it(partial(delete_reservation, index)), others_are_held)


@pytest.mark.parametrize("index", [0, 1])
def test_after_any_write_one_reservation_may_expire(index):
    at_each_write("mixed", after_it(partial(expire_reservation, index)), Scene.has_served_all)


@pytest.mark.parametrize("kind", WITH_OWNERS)
@pytest.mark.parametrize("index", [0, 2])
def test_a_refused_binding_costs_only_that_owner_and_only_while_it_lasts(kind, index):
    async def script(lab):
        scene = await begin(lab, KINDS[kind])
        lab.unbindable.add(refused := scene.owners[index])
        lab.resume()
        await lab.rest(lambda: scene.has_served_all(but=[refused]))
        lab.unbindable.clear()
        await lab.rest(scene.is_done)

    play(script)


def promise_slots(count, lab, scene):
    """kube-scheduler gives slots to so many tiny strangers, and takes seconds to bind them."""
    lab.scheduler.delay = 3
    for number in range(count):
        lab.create(scene.stranger(f"tiny-{number}", {}))
    lab.scheduler.run()


async def scale_up_beside_promised_slots(free, left, lab):
    scene = await begin(lab, KINDS["scale-up"]._replace(spare_slots=free, joining=left))
    promise_slots(free - left, lab, scene)
    lab.resume()
    await lab.rest(scene.is_done)


@pytest.mark.parametrize(("free", "left"), [(3, 0), (3, 2), (30, 0), (30, 1)])
def test_owners_take_no_pod_slot_that_kube_scheduler_has_promised(free, left):
    play(partial(scale_up_beside_promised_slots, free, left))


def test_without_that_guard_the_kubelet_rejects_pods(monkeypatch):
    monkeypatch.setattr("dibs.scheduling.reservation.pod_slots.spare", lambda *_: 1000)
    with pytest.raises(AssertionError, match="OutOfpods"):
        play(partial(scale_up_beside_promised_slots, 30, 0))


def test_nor_one_that_it_promises_before_the_bridge_to_pods_that_dibs_has_yet_to_see():
    def promise_first(lab, scene, write):
        promise_slots(30, lab, scene)
        return write()

    async def script(lab):
        scene = await begin(lab, KINDS["scale-up"]._replace(spare_slots=30, joining=0))
        lab.faults[1] = partial(promise_first, lab, scene)
        lab.resume()
        await lab.rest(lambda: not lab.faults and scene.is_done())

    play(script, lags=LATE["pods late"])


@pytest.mark.parametrize("beyond", [2, 3])
def test_slots_are_left_for_pods_that_come_after_the_last_look(beyond):
    """The three owners need three more slots than the hold had. With two, one of them has to wait."""

    def come_first(lab, scene, write):
        promise_slots(UNSEEN_PODS, lab, scene)
        return write()

    async def script(lab):
        scene = await begin(lab, KINDS["scale-up"]._replace(spare_slots=UNSEEN_PODS + beyond, joining=beyond))
        lab.faults[3] = partial(come_first, lab, scene)
        lab.resume()
        await lab.rest(scene.is_done)
        assert lab.writes[2].endswith("/binding")

    play(script)
