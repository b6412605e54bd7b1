"""Threads that do slow things for the coordinator, which alone acts on the results."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import NoReturn, TypeAlias, TypeVar

T = TypeVar("T")
Mailbox: TypeAlias = SimpleQueue[Callable[[], object]]
"""What the coordinator's thread is to do next."""


class Crew:
    """Unlike an executor's, these threads do not keep a stopped program alive."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads: list[threading.Thread] = []
        self._orders: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def submit(self, work: Callable[[], T], then: Callable[[T], object], mailbox: Mailbox) -> None:
        """Post `then(result)` to the mailbox, or something that raises what the work raised."""

        def order() -> None:
            try:
                mailbox.put(partial(then, work()))
            except BaseException as error:
                mailbox.put(partial(_raise, error))

        if len(self._threads) < self._size:
            self._threads.append(threading.Thread(target=self._serve, daemon=True))
            self._threads[-1].start()
        self._orders.put(order)

    def call(self, work: Callable[[], T]) -> T:
        mailbox: Mailbox = SimpleQueue()
        results: list[T] = []
        self.submit(work, results.append, mailbox)
        mailbox.get()()
        return results[0]

    def dismiss(self) -> None:
        for _ in self._threads:
            self._orders.put(None)

    def _serve(self) -> None:
        while order := self._orders.get():
            order()
            del order  # it holds a whole batch


def _raise(error: BaseException) -> NoReturn:
    raise error
