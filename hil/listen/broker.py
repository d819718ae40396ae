"""The MQTT connection. Its own thread only queues what arrives, and reconnects."""

import base64
import contextlib
import json
import queue
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from hil.errors import BenchError, UsageError
from hil.listen.config import Config
from hil.listen.fleet import Fleet
from hil.listen.networks import NETWORKS
from hil.listen.notifier import Notifier

_MOST_QUEUED = 1000  # past this, uplinks wait in the broker
_LONGEST_RECONNECT_S = 30
_CHECK_EVERY_S = 60
_ANSWER_S = 20
_LOGIN_HINT = "Check `application`, `username` and the password, and the rights that they have."


def _client(config: Config, client_id: str = "") -> Client:
    """With an ID, the broker keeps the session, and an uplink until it has been acknowledged."""
    client = Client(
        CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id, manual_ack=True
    )
    if config.password or config.username:
        password = config.password.get_secret_value() if config.password else None
        client.username_pw_set(config.username or config.application, password)
    if config.tls:
        try:
            client.tls_set_context(ssl.create_default_context(cafile=config.ca_file))
        except OSError as error:
            raise UsageError(f"cannot read `ca_file`: {error}. Give a PEM file.") from None
    return client


def _cannot_reach(config: Config, error: BaseException | None) -> str:
    host, port = config.address
    is_untrusted = isinstance(error, ssl.SSLCertVerificationError)
    keys = "`host` and `ca_file`" if is_untrusted else "`host`, `port` and `tls`"
    return f"cannot reach {host}:{port}: {str(error) or 'it does not answer'}. Check {keys}"


@contextlib.contextmanager
def _running(client: Client) -> Iterator[None]:
    client.loop_start()
    try:
        yield
    finally:
        client.disconnect()
        client.loop_stop()


def send_downlink(config: Config, device: str, payload: bytes) -> None:
    network, client = NETWORKS[config.network], _client(config)
    answers = queue.SimpleQueue[ReasonCode]()
    client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.put(reason)
    topic = network.downlink_topic.format(application=config.application, device=device)
    body = json.dumps(network.downlink_json(device, base64.b64encode(payload).decode()))
    try:
        client.connect(*config.address)
        with _running(client):
            if (reason := answers.get(timeout=_ANSWER_S)).is_failure:
                raise UsageError(f"the broker refused the login: {reason}. {_LOGIN_HINT}")
            sent = client.publish(topic, body, network.downlink_qos)
            sent.wait_for_publish(_ANSWER_S)
            if not sent.is_published():
                raise TimeoutError
    except (OSError, RuntimeError, queue.Empty) as error:
        raise BenchError(f"{_cannot_reach(config, error)}.", cause="broker") from None


class Subscription:
    """Follows an application's uplinks until the process is stopped."""

    def __init__(self, config: Config, client_id: str, log: Callable[[str], None]) -> None:
        self._config, self._log = config, log
        self._topic = NETWORKS[config.network].uplink_topic.format(application=config.application)
        self._inbox = queue.Queue[MQTTMessage](_MOST_QUEUED)
        self._status = ""
        self._is_listening = self._has_listened = self._is_stopping = False
        self._refusal: str | None = None
        self._client = client = _client(config, client_id)
        client.reconnect_delay_set(1, _LONGEST_RECONNECT_S)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_subscribe, client.on_disconnect = self._on_subscribe, self._on_disconnect
        client.on_message = self._on_message

    def follow(self, fleet: Fleet, notifier: Notifier) -> NoReturn:
        self._client.connect_async(*self._config.address)
        silent_after_s = 3600 * (self._config.silent_after_h or 24)
        check_every_s, checked_s = min(_CHECK_EVERY_S, silent_after_s / 4), time.monotonic()
        with _running(self._client):
            try:
                while not (self._refusal and not self._has_listened):
                    self._take_uplinks(fleet, 0 if notifier.send_next(time.monotonic) else 0.5)
                    elapsed_s = time.monotonic() - checked_s
                    if elapsed_s >= check_every_s and self._inbox.empty():
                        fleet.pass_time(elapsed_s, connected=self._is_listening)
                        checked_s += elapsed_s
            finally:
                self._is_stopping = True
        raise UsageError(f"{self._refusal}. {_LOGIN_HINT}")

    def _take_uplinks(self, fleet: Fleet, wait_s: float) -> None:
        for _ in range(_MOST_QUEUED):
            try:
                message = self._inbox.get(timeout=wait_s)
            except queue.Empty:
                return
            try:
                fleet.receive(bytes(message.payload), time.time())
            except ValueError as error:
                self._log(f"skipped a message on {message.topic:.200}: {error}")
            self._client.ack(message.mid, message.qos)
            wait_s = 0

    # The methods below run in the connection's thread.

    def _report(self, status: str) -> None:
        if status != self._status and not self._is_stopping:
            self._status = status
            self._log(status)

    def _refused(self, what: str) -> None:
        """A refusal at the start is a mistake in the settings. A later one may pass."""
        self._refusal = f"the broker refused {what}"
        if self._has_listened:
            self._report(f"{self._refusal}; trying again")

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _: Any) -> None:
        if not reason.is_failure:
            client.subscribe(self._topic, qos=1)
        elif reason == "Server unavailable":
            self._report("the broker is unavailable; trying again")
        else:
            self._refused(f"the login: {reason}")

    def _on_subscribe(self, client: Client, _data: Any, _mid: int, reasons: Any, _: Any) -> None:
        if reasons[0].is_failure:
            self._refused(f"the topic {self._topic}")
        else:
            self._is_listening = self._has_listened = True
            self._refusal = None
            self._report(f"listening to {self._topic} on {self._config.host}")

    def _on_connect_fail(self, *_: Any) -> None:
        # paho calls this while it handles the error, and does not pass the error on.
        self._report(f"{_cannot_reach(self._config, sys.exception())}; trying again")

    def _on_disconnect(self, *_: Any) -> None:
        self._is_listening = False
        if not self._refusal:
            self._report("the broker closed the connection; trying again")

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        while not self._is_stopping:
            with contextlib.suppress(queue.Full):
                return self._inbox.put(message, timeout=1)
        return None
