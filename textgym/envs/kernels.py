"""The dynamics of an episode, over a batch of rows."""

from textgym.compiled import Array, in_place_kernel, kernel
from textgym.rewards.batch import END_TOKEN, MAX_LENGTH, RUNNING


@in_place_kernel
def advance(
    actions: Array,
    ending_of: Array,
    prefix: Array,
    steps: Array,
    lengths: Array,
    endings: Array,
    moved: Array,
    finished: Array,
) -> int:
    """Give each running row its action, and count the rows that finish.

    If row b's action is out of range, nothing changes and the result is -1 - b.
    """
    for row in range(len(actions)):
        if endings[row] == RUNNING and not 0 <= actions[row] < len(ending_of):
            return -1 - row
    count = 0
    for row in range(len(actions)):
        moved[row], finished[row] = endings[row] == RUNNING, False
        if moved[row]:
            ending = ending_of[actions[row]]
            prefix[row, steps[row]] = actions[row]
            steps[row] += 1
            lengths[row] += ending != END_TOKEN
            if ending == RUNNING and steps[row] == prefix.shape[1]:
                ending = MAX_LENGTH
            endings[row], finished[row] = ending, ending != RUNNING
            count += finished[row]
    return count


@kernel
def cut_off(limit: int, steps: Array, endings: Array, finished: Array) -> int:
    """End the running rows that have taken `limit` steps, and count them."""
    count = 0
    for row in range(len(steps)):
        if endings[row] == RUNNING and steps[row] >= limit:
            endings[row], finished[row] = MAX_LENGTH, True
            count += 1
    return count


@in_place_kernel
def draw_examples(rows: Array, order: Array, stride: int, cursors: Array, example: Array) -> None:
    """Give each masked row the next example of its pass."""
    for row in range(len(rows)):
        if rows[row]:
            example[row] = order[cursors[row]]
            cursors[row] = (cursors[row] + stride) % len(order)


@in_place_kernel
def clear(
    rows: Array,
    pad_id: int,
    prefix: Array,
    steps: Array,
    lengths: Array,
    endings: Array,
    known: Array,
    previous: Array,
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for at in range(steps[row]):
                prefix[row, at] = pad_id
            steps[row] = lengths[row] = endings[row] = 0
            for term in range(len(known)):
                known[term, row] = previous[term, row] = 0
