"""Sends the waiting notices through Apprise, in order, and retries those that fail."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import apprise

from hil.errors import UsageError
from hil.listen.board import Notice
from hil.listen.config import Config
from hil.listen.store import Store

_FIRST_RETRY_S, _LONGEST_RETRY_S = 2, 600
_TYPES = {"alarm": "failure", "warning": "warning", "good news": "success", "note": "info"}


@dataclass
class Target:
    """One URL of `notify`. A URL holds its secret, so only its hash and its place are kept."""

    label: str
    key: str
    service: apprise.Apprise
    retry_at_s: float = 0
    wait_s: float = _FIRST_RETRY_S

    def send(self, notice: Notice) -> bool:
        """Apprise escapes a text body for a service that reads HTML or Markdown. The title, which
        some services take as it is, has no word of a user's."""
        title, kind = notice.kind.capitalize(), _TYPES[notice.kind]
        return bool(self.service.notify(notice.text, title, kind, body_format="text"))


def targets(config: Config) -> list[Target]:
    if not config.notify:
        raise UsageError("nobody would be told. Set `notify`, or HIL_LISTEN_NOTIFY, to a URL.")
    found = {}
    for number, secret in enumerate(config.notify, 1):
        url, service = secret.get_secret_value(), apprise.Apprise()
        if not service.add(url) or len(service) != 1:
            raise UsageError(
                f"URL {number} of `notify` is not one that Apprise knows. It is not repeated here, "
                "since it may hold a secret. Compare it with Apprise's list of services."
            )
        key = "sent " + hashlib.sha256(url.encode()).hexdigest()[:16]
        found[key] = Target(f"URL {number} of `notify`", key, service)
    return list(found.values())


class Notifier:
    """Each target has its own place in the queue, so one that fails holds up no other. A new or
    corrected URL starts at the oldest notice that some target has yet to get."""

    def __init__(self, to: list[Target], store: Store, log: Callable[[str], None]) -> None:
        self._targets, self._store, self._log = to, store, log

    def send_next(self, clock: Callable[[], float]) -> bool:
        """Gives each target at most one notice, and returns whether any took one."""
        store, has_sent = self._store, False
        for target in self._targets:
            waiting = store.notice_after(store.get(target.key, 0))
            if not waiting or clock() < target.retry_at_s:
                continue
            number, notice = waiting
            if target.send(notice):
                target.wait_s, has_sent = _FIRST_RETRY_S, True
                store.put(target.key, number)
                store.drop_notices(min(store.get(each.key, 0) for each in self._targets))
                store.commit()
            else:
                self._log(f"{target.label} took no notice; trying again in {target.wait_s:g} s")
                target.retry_at_s = clock() + target.wait_s
                target.wait_s = min(2 * target.wait_s, _LONGEST_RETRY_S)
        return has_sent
