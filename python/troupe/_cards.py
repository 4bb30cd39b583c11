"""Handing round the members' cards, for a controller that can call every member."""

from collections.abc import Callable

from troupe._errors import Error


def hand_round(
    cards: list[str], join_all: Callable[[list[str]], list[str]], caller: str, members: str
) -> None:
    """`join_all` gives every member the cards, and returns their answers.

    A member answers with a new card if it needs another round, and otherwise with an empty one.
    """
    while any(cards):
        cards = join_all(cards)
        if any(cards) and not all(cards):
            raise Error(f"{caller}: the {members} have different values of TROUPE_NODE_SIZE")
