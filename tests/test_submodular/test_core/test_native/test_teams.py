import numpy as np
import pytest

from submodular.core.native.compiling import jit
from submodular.core.native.teams import new_team, with_team
from submodular.core.native.threads import map_tasks

STEPS = 2000


@jit
def count_parts(counts, team, seat):
    """Return whether each step found all its parts done exactly once."""
    for step in range(1 if seat else STEPS):
        if not seat:
            team.post()
        while True:
            part = team.claim(seat)
            if part < 0:
                break
            counts[part] += 1
            team.finish_part()
        for part in range(0 if seat else team.seats):
            if counts[part] != step + 1:
                return False
    return True


def run(_=None):
    counts = np.zeros(8, np.int64)
    return with_team(lambda team, seat: count_parts(counts, team, seat), STEPS, 1e9, most_seats=8)


def test_a_leader_whose_helpers_never_come_does_every_part():
    assert count_parts(np.zeros(5, np.int64), new_team(5), 0)


def test_every_part_is_done_once_even_when_teams_compete_for_threads():
    assert run()
    assert all(map_tasks(run, 6))


def test_an_error_in_the_leader_dismisses_the_helpers():
    teams = []

    def fail(team, seat):
        teams.append(team)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        with_team(fail, STEPS, 1e9, most_seats=8)
    assert count_parts(np.zeros(8, np.int64), teams[0], 1)  # This would otherwise wait for ever.
