"""What happens between the calendar's decision and its writes."""

from dibs.cluster.client import ApiError
from tests.fake.bookings import Teams, book
from tests.scheduling.bookings.test_replanning import YES, ask, on


def test_a_request_is_confirmed_although_the_window_that_it_moves_has_just_been_deleted():
    teams = Teams(2)
    ask(teams, book("theirs", 8, 5, 1))
    moved, serve = teams.cache.sets.of_booking["theirs"], teams.client.call

    async def call(method, path, *args, **more):
        if method == "PATCH" and path.endswith(moved.name) and moved.uid in teams.objects:
            teams.delete("theirs")
            teams.delete(moved.uid)
        return await serve(method, path, *args, **more)

    teams.client.call = call
    assert ask(teams, book("x", 8, 5, 1, "b", template=on("n1"))) == [YES]


def test_a_request_does_not_learn_the_name_of_a_set_that_could_not_be_moved():
    teams = Teams(2)
    ask(teams, book("theirs", 8, 5, 1))
    moved, serve = teams.cache.sets.of_booking["theirs"], teams.client.call

    async def call(method, path, *args, **more):
        if method == "PATCH" and path.endswith(moved.name):
            raise ApiError(403, f'reservationsets "{moved.name}" is forbidden', reason="Forbidden")
        return await serve(method, path, *args, **more)

    teams.client.call = call
    assert ask(teams, book("x", 8, 5, 1, "b", template=on("n1"))) == [("False", "SetRefused")]
    assert moved.name not in teams.says("x")
