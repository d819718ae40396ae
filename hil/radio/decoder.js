// esp-train-hil's payload formatter, for The Things Stack and for ChirpStack 4. Paste it whole.
// It keeps to ECMAScript 5.1, which is what The Things Stack runs. docs/reference/formats.md has the format.

// `hil decode --javascript` writes this table from the learners' messages.toml files.
var MESSAGES = {
  "0": {"name": "hil-setting", "fields": [
    {"name": "key", "bits": 16},
    {"name": "value", "bits": 32, "float32": true},
    {"name": "outcome", "bits": 1, "words": ["refused", "changed"]}]},
  "1": {"name": "vibration-heartbeat", "fields": [
    {"name": "phase", "bits": 2, "words": ["learning", "watching", "alarm", "sensor-fault"]},
    {"name": "states", "bits": 6},
    {"name": "score", "bits": 16, "scale": 0.01},
    {"name": "hourly_score", "bits": 16, "scale": 0.01}]},
  "2": {"name": "vibration-alarm", "fields": [
    {"name": "axis", "bits": 2, "words": ["x", "y", "z"]},
    {"name": "state", "bits": 6},
    {"name": "score", "bits": 16, "scale": 0.01},
    {"name": "from_hz", "bits": 16, "scale": 0.25},
    {"name": "to_hz", "bits": 16, "scale": 0.25},
    {"name": "change_db", "bits": 8, "offset": -128}]},
  "3": {"name": "vibration-cleared", "fields": []},
  "4": {"name": "vibration-sensor", "fields": [
    {"name": "sensor", "bits": 2, "words": ["ok", "clipped", "stuck", "missing"]},
    {"name": "axis", "bits": 2, "words": ["x", "y", "z"]}]},
  "5": {"name": "vibration-heartbeat-battery", "fields": [
    {"name": "phase", "bits": 2, "words": ["learning", "watching", "alarm", "sensor-fault"]},
    {"name": "states", "bits": 6},
    {"name": "score", "bits": 16, "scale": 0.01},
    {"name": "hourly_score", "bits": 16, "scale": 0.01},
    {"name": "battery_v", "bits": 16, "scale": 0.01}]},
  "16": {"name": "soil-report", "fields": [
    {"name": "phase", "bits": 3, "words": ["learning", "forecasting", "water_soon", "frozen", "moved", "no_probe"]},
    {"name": "moisture", "bits": 12, "scale": 0.05, "offset": -50, "nullable": true},
    {"name": "hours_to_dry", "bits": 10, "nullable": true},
    {"name": "moisture_72h", "bits": 12, "scale": 0.05, "offset": -50, "nullable": true},
    {"name": "low_72h", "bits": 12, "scale": 0.05, "offset": -50, "nullable": true},
    {"name": "high_72h", "bits": 12, "scale": 0.05, "offset": -50, "nullable": true},
    {"name": "days_learned", "bits": 10, "scale": 1}]},
  "17": {"name": "soil-alarm", "fields": [
    {"name": "phase", "bits": 3, "words": ["learning", "forecasting", "water_soon", "frozen", "moved", "no_probe"]},
    {"name": "moisture", "bits": 12, "scale": 0.05, "offset": -50, "nullable": true},
    {"name": "hours_to_dry", "bits": 10, "nullable": true}]},
  "18": {"name": "soil-report-battery", "fields": [
    {"name": "phase", "bits": 3, "words": ["learning", "forecasting", "water_soon", "frozen", "moved", "no_probe"]},
    {"name": "moisture", "bits": 11, "scale": 0.1, "offset": -50, "nullable": true},
    {"name": "hours_to_dry", "bits": 10, "nullable": true},
    {"name": "moisture_72h", "bits": 11, "scale": 0.1, "offset": -50, "nullable": true},
    {"name": "low_72h", "bits": 10, "scale": 0.2, "offset": -50, "nullable": true},
    {"name": "high_72h", "bits": 10, "scale": 0.2, "offset": -50, "nullable": true},
    {"name": "days_learned", "bits": 9, "scale": 1},
    {"name": "battery_v", "bits": 8, "scale": 0.025}]}
};
var ORDERS = {"normal": 1, "restart": 2, "watch": 3};
// The table ends here.

var PORT = 1;
var CHANGE_SETTING = 16;
var TROUBLES = ["power-cut", "crashed", "samples-lost", "flash-failed", "alarms-merged"];
var AGE_UNKNOWN = 31;

function readBits(bytes, first, count) {
  var value = 0;
  for (var bit = first; bit < first + count; bit++) {
    value = value * 2 + ((bytes[bit >> 3] >> (7 - (bit & 7))) & 1);
  }
  return value;
}

function toFloat(raw) {
  var exponent = (raw >>> 23) & 255, fraction = raw & 0x7fffff, sign = raw >>> 31 ? -1 : 1;
  if (exponent === 255) return NaN;
  return sign * (exponent ? fraction + 0x800000 : fraction * 2) * Math.pow(2, exponent - 150);
}

function fieldValue(field, raw) {
  if (field.nullable && raw === Math.pow(2, field.bits) - 1) return null;
  if (field.words) return raw < field.words.length ? field.words[raw] : raw;
  if (field.float32) raw = toFloat(raw);
  var value = raw * (field.scale || 1) + (field.offset || 0);
  if (!isFinite(value)) return null;
  return value % 1 ? Number(value.toPrecision(6)) : value;
}

function ageSeconds(code) {
  if (code === AGE_UNKNOWN) return null;
  return code ? (code % 2 ? 60 : 90) * Math.pow(2, (code - 1) >> 1) : 0;
}

function decodeUplink(input) {
  var bytes = input.bytes;
  if (bytes.length === 0) return { data: { type: "empty" } };
  var message = MESSAGES[bytes[0] & 127];
  if (!message) return { errors: ["unknown message type " + (bytes[0] & 127) + ": update this formatter"] };
  var bits = message.fields.reduce(function (sum, field) { return sum + field.bits; }, 0);
  var length = Math.ceil(bits / 8) + 2;
  if (bytes.length !== length) {
    return { errors: [message.name + " has " + length + " bytes, not " + bytes.length] };
  }
  var data = { type: message.name }, at = 8, last = bytes[length - 1];
  message.fields.forEach(function (field) {
    data[field.name] = fieldValue(field, readBits(bytes, at, field.bits));
    at += field.bits;
  });
  data.alarm_number = last >> 5;
  if (bytes[0] & 128) {
    data.age_s = ageSeconds(last & 31);
  } else {
    data.troubles = TROUBLES.filter(function (_, bit) { return (last >> bit) & 1; });
  }
  return { data: data };
}

function encodeDownlink(input) {
  var names = Object.keys(ORDERS);
  if (names.indexOf(input.data.order) < 0) {
    return { errors: ["order must be one of " + names.join(", ")] };
  }
  return { bytes: [ORDERS[input.data.order]], fPort: PORT };
}

function decodeDownlink(input) {
  if (input.bytes.length === 7 && input.bytes[0] === CHANGE_SETTING) {
    var value = fieldValue({ float32: true }, readBits(input.bytes, 24, 32));
    return { data: { key: readBits(input.bytes, 8, 16), value: value } };
  }
  for (var order in ORDERS) {
    if (input.bytes.length === 1 && input.bytes[0] === ORDERS[order]) {
      return { data: { order: order } };
    }
  }
  return { errors: ["not an order"] };
}
