import pytest

from hil.checks.profile import Profile
from hil.errors import FirmwareError

MIB = 2**20


def costs(name, *values):
    fields = ("ticks", "loads", "stores", "read", "written")
    return {f"{name}_{field}": value for field, value in zip(fields, values, strict=True)}


COUNTERS = {
    **costs("ffn", 300_000_000, 30_000_000, 10_000_000, 42 * MIB, 8 * MIB),
    **costs("update", 36_000_000, 0, 0, 42 * MIB, 8 * MIB),
    **costs("busier", 186_000_000, 25_000_000, 5_000_000, 0, 0),
    "serial_ticks": 24_000_000,
    "phases": 2,
    "spills": 0,
}


def test_the_projection_is_the_busier_worker_and_the_serial_part_and_all_of_psram():
    assert Profile.from_counters(COUNTERS, mac=120_000_000).figures() == {
        "instructions_per_mac": 3.0,
        "s3_instructions_per_mac": 2.0,
        "psram_read_bytes": 84 * MIB,
        "psram_write_bytes": 16 * MIB,
        "projected_cpu_s": 0.5,
        "projected_psram_s": 1.5,
        "projected_step_s": 2.0,
    }


@pytest.mark.parametrize("lost", ["ffn_ticks", "busier_written", "serial_ticks"])
def test_a_missing_counter_is_the_firmware_s_fault(lost):
    with pytest.raises(FirmwareError, match="did not report"):
        Profile.from_counters({k: v for k, v in COUNTERS.items() if k != lost}, mac=1)


def test_a_counter_that_stands_still_is_not_taken_for_speed():
    with pytest.raises(FirmwareError, match="no instructions for update"):
        Profile.from_counters(COUNTERS | {"update_ticks": 0}, mac=1)
