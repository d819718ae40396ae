"""The MQTT topics and JSON of each LoRaWAN server. docs/listen.md names the sources."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import AliasPath, AwareDatetime, BaseModel, BeforeValidator, Field, ValidationError

from hil.radio.messages import PORT

_MAX_BYTES = 1 << 18  # an uplink's JSON has about 1 KB, and 0.5 KB for each gateway that heard it


def _from_base64(text: object) -> bytes:
    return base64.b64decode(text if isinstance(text, str) else "?", validate=True)


_Payload = Annotated[bytes, BeforeValidator(_from_base64)]
_DeviceId = Annotated[str, Field(pattern=r"^[^/+#\x00]{1,200}$")]  # it goes into a topic


class Uplink(BaseModel, frozen=True):
    """Both servers leave out a field whose value is zero or empty."""

    device: str
    name: str = ""
    port: int = 0
    payload: bytes = b""
    received: AwareDatetime | None = None


class _ThingsStackUplink(Uplink, frozen=True):
    device: _DeviceId = Field(validation_alias=AliasPath("end_device_ids", "device_id"))
    name: str = Field("", validation_alias=AliasPath("end_device_ids", "device_id"))
    port: int = Field(0, validation_alias=AliasPath("uplink_message", "f_port"))
    payload: _Payload = Field(b"", validation_alias=AliasPath("uplink_message", "frm_payload"))
    received: AwareDatetime | None = Field(None, validation_alias="received_at")
    uplink_message: dict[str, object]  # without it, this is some other event


class _ChirpStackUplink(Uplink, frozen=True):
    device: _DeviceId = Field(validation_alias=AliasPath("deviceInfo", "devEui"))
    name: str = Field("", validation_alias=AliasPath("deviceInfo", "deviceName"))
    port: int = Field(0, validation_alias="fPort")
    payload: _Payload = Field(b"", validation_alias="data")
    received: AwareDatetime | None = Field(None, validation_alias="time")


@dataclass(frozen=True)
class Network:
    uplink_topic: str
    downlink_topic: str
    downlink_qos: int
    uplink_model: type[Uplink]
    downlink_json: Callable[[str, str], object]  # from the device, and the payload in base64

    def parse(self, body: bytes) -> Uplink:
        """Raises ValueError with the cause if this is no uplink of this server."""
        if len(body) > _MAX_BYTES:
            raise ValueError(f"it has {len(body):,} bytes, and the limit is {_MAX_BYTES:,}")
        try:
            return self.uplink_model.model_validate_json(body)
        except ValidationError as failure:
            first = failure.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise ValueError(f"{place}: {first['msg']}".removeprefix(": ")) from None


NETWORKS = {
    "things-stack": Network(
        uplink_topic="v3/{application}/devices/+/up",
        downlink_topic="v3/{application}/devices/{device}/down/push",
        downlink_qos=0,  # the only one that it supports
        uplink_model=_ThingsStackUplink,
        downlink_json=lambda _, data: {
            "downlinks": [{"f_port": PORT, "frm_payload": data, "priority": "NORMAL"}]
        },
    ),
    "chirpstack": Network(
        uplink_topic="application/{application}/device/+/event/up",
        downlink_topic="application/{application}/device/{device}/command/down",
        downlink_qos=1,
        uplink_model=_ChirpStackUplink,
        downlink_json=lambda device, data: {
            "devEui": device, "confirmed": False, "fPort": PORT, "data": data,
        },
    ),
}  # fmt: skip
