"""Uplinks in each server's format. docs/listen.md names the pages that the formats are from."""

import base64
import json
from datetime import UTC, datetime

import pytest

EUI = "70b3d57ed0001234"


def things_stack(payload, name, time):
    identifiers = {
        "device_id": name, "application_ids": {"application_id": "mill"}, "dev_eui": EUI.upper(),
        "join_eui": "0000000000000000", "dev_addr": "260B0001",
    }  # fmt: skip
    gateway = {"gateway_ids": {"gateway_id": "roof"}, "rssi": -97, "snr": 6}
    rate = {"lora": {"bandwidth": 125000, "spreading_factor": 10}}
    return f"v3/mill@ttn/devices/{name}/up", {
        "end_device_ids": identifiers,
        "correlation_ids": ["as:up:1"],
        "received_at": f"{time}Z",
        "uplink_message": {
            "f_port": 1, "f_cnt": 7, "frm_payload": payload, "rx_metadata": [gateway],
            "settings": {"data_rate": rate, "frequency": "868500000"},
        },
    }  # fmt: skip


def chirpstack(payload, name, time):
    return f"application/mill@ttn/device/{EUI}/event/up", {
        "deduplicationId": "00000000-0000-4000-8000-000000000001",
        "time": f"{time}+00:00",
        "deviceInfo": {"applicationId": "mill@ttn", "deviceName": name, "devEui": EUI, "tags": {}},
        "devAddr": "260b0001", "dr": 2, "fPort": 1, "data": payload,
        "rxInfo": [{"gatewayId": "0000000000000001", "rssi": -97, "snr": 6.0}],
        "txInfo": {"frequency": 868500000},
    }  # fmt: skip


@pytest.fixture(scope="session")
def uplink():
    """Returns the topic and the body that a server publishes for a payload."""

    def wrap(network, payload, time_s, name="pump-3"):
        time = f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%S.%f}123"
        write = things_stack if network == "things-stack" else chirpstack
        topic, event = write(base64.b64encode(payload).decode(), name, time)
        return topic, json.dumps(event).encode()

    return wrap
