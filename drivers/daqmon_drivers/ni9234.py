"""The NI 9234, through NI-DAQmx. No other module imports `nidaqmx`."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import nidaqmx
import numpy as np
from nidaqmx import constants
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.error_codes import DAQmxWarnings
from nidaqmx.stream_readers import AnalogMultiChannelReader
from nidaqmx.system import Device, System

from daqmon_drivers.device import (
    BLOCK_SAMPLES,
    RATE_HZ,
    Block,
    DeviceError,
    DriverMissingError,
    Floats,
    to_samples,
)
from daqmon_drivers.settings import FULL_SCALE_V, DeviceSettings, Sensor, Trigger

EXCITATION_A = 0.002  # the only current that the module supplies; nidaqmx would ask for 4 mA
REARMING = "re-arming the digital trigger"

_BUFFER_SAMPLES = 10 * RATE_HZ
_READ_TIMEOUT_S = 2.0  # far longer than a block: short timeouts make reads stop completing
_SWITCHED_OFF_S = 0.5  # enough if the input's coupling, of 0.32 s, drains meanwhile; `doctor` finds whether it does
_RANGE_SHARE = 0.999  # 5 V over a sensitivity can round to just beyond the module's one range
_MOST_QUOTED_CHARACTERS = 300
_LEAST_PRETRIGGER_SAMPLES = 2  # the hardware ignores edges until these are in; history comes from the stream

if sys.platform == "win32":
    _DEVICE_LIST, _INSTALL = "NI MAX", "install NI-DAQmx, which includes NI MAX, and restart Windows"
elif sys.platform == "linux":
    _DEVICE_LIST, _INSTALL = "`nilsdev`", "install ni-daqmx from NI's repository, run `dkms autoinstall` and reboot"
else:
    _DEVICE_LIST, _INSTALL = "NI's driver", "it serves only Windows and Linux, so record on one of those"

_ADVICE = {
    "samples stopped arriving; check the chassis and its cable": [Code.SAMPLES_NOT_YET_AVAILABLE],
    "samples were lost to an overflow; check the host's load and the link to the chassis": [
        Code.SAMPLES_NO_LONGER_AVAILABLE,
        Code.INPUT_FIFO_OVERFLOW,
        Code.INPUT_FIFO_OVERFLOW_2,
        Code.ACQ_STOPPED_TO_PREVENT_INTERMEDIATE_BUFFER_OVERFLOW,
    ],
    "a transfer from the chassis timed out; check its cable, and power-cycle the chassis if this persists": [
        Code.PAL_TRANSFER_TIMED_OUT
    ],
    "a USB transfer failed; check the USB cable and any hub, and keep the cable away from switching interference": [
        Code.PAL_USB_TRANSACTION_ERROR
    ],
    "the chassis reports a hardware fault; power-cycle it, and have it repaired if this persists": [
        Code.PAL_HARDWARE_FAULT
    ],
    "the driver has lost track of the device's resources; reconnect or power-cycle the chassis": [
        Code.RESOURCE_NOT_IN_POOL_ROUTING
    ],
    "the device was removed or its transfer aborted; check its cable, and power-cycle the chassis if this persists": [
        Code.RUNTIME_ABORTED_ROUTING,
        Code.RUNTIME_ABORTING_ROUTING,
        Code.DEVICE_REMOVED,
        Code.PAL_TRANSFER_ABORTED,
    ],
    f"the device is not there; check its power and cable, and that device.module is a name that {_DEVICE_LIST} lists": [
        Code.DEV_CANNOT_BE_ACCESSED,
        Code.INVALID_DEVICE_ID,
        Code.DRIVER_DEVICE_GUID_NOT_FOUND_ROUTING,
        Code.PHYSICAL_CHAN_DOES_NOT_EXIST,
    ],
    "another program has reserved the device; stop that program": [
        Code.PAL_RESOURCE_RESERVED,
        Code.RESOURCE_ALREADY_RESERVED,
    ],
    "the network chassis is not reserved; check device.chassis": [Code.NETWORK_DEVICE_NOT_RESERVED_BY_HOST],
    "another host has reserved the chassis; release it there": [Code.NETWORK_DEVICE_RESERVED_BY_ANOTHER_HOST],
    "the network chassis is unreachable; check its power and network link": [
        Code.NETWORK_STATUS_CONNECTION_LOST,
        Code.NETWORK_TARGET_UNREACHABLE,
        Code.NETWORK_TARGET_NOT_FOUND,
        Code.NETWORK_STATUS_TIMED_OUT,
        Code.NETWORK_STATUS_DOWN,
        Code.RETRIEVING_NETWORK_DEVICE_PROPERTIES,
    ],
    "the chassis has no such terminal; check trigger.terminal": [Code.INVALID_ROUTING_SOURCE_TERMINAL_NAME_ROUTING],
}


@contextmanager
def _translated() -> Iterator[None]:
    """Convert `nidaqmx` errors to a `DeviceError` that says what to check."""
    try:
        yield
    except (nidaqmx.errors.DaqNotFoundError, nidaqmx.errors.DaqNotSupportedError, OSError) as error:
        raise DriverMissingError(
            f"the NI-DAQmx driver is not installed or does not load: {_INSTALL}, or try `daqmon run --simulate`"
        ) from error
    except nidaqmx.errors.DaqError as error:
        advice = next((text for text, codes in _ADVICE.items() if error.error_code in codes), None)
        said = " ".join(str(error).split())[:_MOST_QUOTED_CHARACTERS]
        raise DeviceError(f"NI-DAQmx {error.error_code}: {advice or f'check the configuration: {said}'}") from error
    except nidaqmx.errors.Error as error:
        raise DeviceError(f"NI-DAQmx: {error}") from error


def _quieten_warnings() -> None:
    """Stop `nidaqmx` from printing a lasting warning at every read, and one whenever a waiting task is cleared."""
    warnings.filterwarnings("default", category=nidaqmx.errors.DaqWarning)
    warnings.filterwarnings(
        "ignore", rf"\s*Warning {DAQmxWarnings.STOPPED_BEFORE_DONE.value} ", nidaqmx.errors.DaqWarning
    )


def _require(name: str, found: float, wanted: float) -> None:
    if not math.isclose(found, wanted, rel_tol=1e-6):
        raise DeviceError(
            f"the driver set {name} to {found:g} instead of {wanted:g}; check that the module is an NI 9234"
        )


class Ni9234:
    """The NI 9234 with an analog trigger: one task streams the sensors, and the commands on DC-coupled inputs."""

    source = "ni9234"

    def __init__(
        self, device: DeviceSettings, sensors: Sequence[Sensor], trigger: Trigger, allow_simulated: bool
    ) -> None:
        self._allow_simulated = allow_simulated
        self.settle_samples = to_samples(device.settle_s)
        self._device, self._sensors, self._trigger = device, sensors, trigger
        self._task: nidaqmx.Task | None = None
        self._rows = 0
        self._release_on_close = False

    @property
    def _open_task(self) -> nidaqmx.Task:
        if self._task is None:
            raise DeviceError("the device is not open")
        return self._task

    def open(self) -> str:
        _quieten_warnings()
        with _translated():
            is_reserved = self._reserve_network_chassis()
            module = Device(self._device.module)
            if module.is_simulated and not self._allow_simulated:
                raise DeviceError(f"{module.name} is one of NI's simulated devices; set device.module to the real one")
            if self.settle_samples:
                self._switch_sensors_off()
            try:
                task = self._commit_task(_BUFFER_SAMPLES)
            except nidaqmx.errors.DaqError as error:
                if error.error_code != Code.INPUT_BUFFER_SIZE_NOT_EQUAL_SAMPS_PER_CHAN_FOR_FINITE_SAMP_MODE:
                    raise
                self._clear_task()
                task = self._commit_task(None)
            self._rows = task.in_stream.num_chans
            self._reader = AnalogMultiChannelReader(task.in_stream)
            self._reader.verify_array_shape = False  # it would ask the driver again at every read
            self._start()
            self._release_on_close = is_reserved
            return f"{module.product_type} {module.name}, serial {module.serial_num:X}, {self._trigger.mode} trigger"

    def read(self, enough_samples: int = BLOCK_SAMPLES) -> Block:
        try:
            with _translated():
                return self._read(enough_samples)
        except DeviceError:
            self._release_on_close = False  # or another host could take the chassis before the next attempt
            raise

    def close(self) -> None:
        self._clear_task()
        if self._release_on_close:
            self._release_on_close = False
            with suppress(nidaqmx.errors.Error):  # a chassis that cannot be reached cannot be released
                Device(self._device.chassis_name).unreserve_network_device()

    def facts(self) -> dict[str, str]:
        """What the open device reports about itself, where NI's documents are unclear."""
        channel = self._open_task.ai_channels[0]

        def filter_delay() -> str:
            unit = channel.ai_filter_delay_units.name.lower().replace("_", " ")
            return f"{channel.ai_filter_delay:g} {unit}"

        questions: dict[str, Callable[[], str]] = {
            "driver version": lambda: ".".join(map(str, System.local().driver_version)),
            "chassis": lambda: Device(self._device.chassis_name).product_type,
            "chassis PFI terminals": lambda: (
                ", ".join(name for name in Device(self._device.chassis_name).terminals if "PFI" in name) or "none"
            ),
            "range read back": lambda: f"±{channel.ai_max:g} g",
            "buffer": lambda: f"{self._open_task.in_stream.input_buf_size / RATE_HZ:.2f} s",
            "filter delay": filter_delay,
            "filter delay removal": lambda: "on" if channel.ai_remove_filter_delay else "off",
        }
        answers = {}
        for name, ask in questions.items():
            try:
                answers[name] = ask()
            except nidaqmx.errors.Error:
                answers[name] = "not reported by this device"
        return answers

    def open_inputs(self) -> list[int] | None:
        stream = self._open_task.in_stream
        try:
            # The driver gives the names only after it has been asked whether there are any.
            names = stream.open_current_loop_chans if stream.open_current_loop_chans_exist else []
        except nidaqmx.errors.Error:
            return None
        return [sensor.input for sensor in self._sensors if self._line(sensor.input) in names]

    def _commit_task(self, buffer_samples: int | None) -> nidaqmx.Task:
        """Create, commit and check the task. With None, the driver chooses the size of its buffer."""
        task = self._task = nidaqmx.Task()
        channels = [self._add_accelerometer(sensor) for sensor in self._sensors]
        self._configure(task)
        if buffer_samples:
            task.in_stream.input_buf_size = buffer_samples
        task.in_stream.auto_start = False  # or a read would quietly restart a stopped task, across a gap
        task.control(constants.TaskMode.TASK_COMMIT)
        self._read_back(task, channels)
        return task

    def _clear_task(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            with suppress(nidaqmx.errors.Error):  # clearing the task of an unplugged device fails, and frees it anyway
                task.close()

    def _read(self, enough_samples: int) -> Block:
        stream = self._open_task.in_stream
        samples = self._fetch(enough_samples)
        if not samples.size:
            raise DeviceError("the driver returned no samples; check the chassis and its cable")
        count = len(self._sensors)  # the task's channels are in the order that they were added
        return Block(samples[:count], samples[count:], age_samples=stream.avail_samp_per_chan)

    def _line(self, number: int) -> str:
        return f"{self._device.module}/ai{number}"

    def _switch_sensors_off(self) -> None:
        """Turn the excitation off for a moment, since a sensor shows that it is there only as it is switched on."""
        task = self._task = nidaqmx.Task()
        for sensor in self._sensors:
            channel = task.ai_channels.add_ai_voltage_chan(
                self._line(sensor.input), min_val=-FULL_SCALE_V, max_val=FULL_SCALE_V
            )
            channel.ai_coupling = constants.Coupling.AC
        task.timing.cfg_samp_clk_timing(RATE_HZ, sample_mode=constants.AcquisitionType.CONTINUOUS)
        task.control(constants.TaskMode.TASK_COMMIT)
        time.sleep(_SWITCHED_OFF_S)
        self._clear_task()

    def _reserve_network_chassis(self) -> bool:
        """Reserve the chassis if it is on the network, and say whether it is. Never override another host.

        A network chassis forgets its host after a power or link loss, so this is done at every opening.
        """
        name = self._device.chassis_name
        if name not in System.local().devices.device_names or Device(name).bus_type is not constants.BusType.TCPIP:
            return False
        Device(name).reserve_network_device(override_reservation=False)
        Device(name).self_test_device()  # or it stays inaccessible after a lost link
        return True

    def _add_accelerometer(self, sensor: Sensor) -> nidaqmx.task.channels.AIChannel:
        channel: nidaqmx.task.channels.AIChannel = self._open_task.ai_channels.add_ai_accel_chan(
            self._line(sensor.input),
            min_val=-_RANGE_SHARE * sensor.limit_g,
            max_val=_RANGE_SHARE * sensor.limit_g,
            units=constants.AccelUnits.G,
            sensitivity=sensor.sensitivity_mv_per_g,
            sensitivity_units=constants.AccelSensitivityUnits.MILLIVOLTS_PER_G,
            current_excit_source=constants.ExcitationSource.INTERNAL,
            current_excit_val=EXCITATION_A,
        )
        channel.ai_coupling = constants.Coupling.AC
        return channel

    def _configure(self, task: nidaqmx.Task) -> None:
        for line in map(self._line, self._trigger.inputs):
            command = task.ai_channels.add_ai_voltage_chan(line, min_val=-FULL_SCALE_V, max_val=FULL_SCALE_V)
            command.ai_coupling = constants.Coupling.DC
        continuous = constants.AcquisitionType.CONTINUOUS
        task.timing.cfg_samp_clk_timing(RATE_HZ, sample_mode=continuous, samps_per_chan=_BUFFER_SAMPLES)

    def _read_back(self, task: nidaqmx.Task, channels: Sequence[nidaqmx.task.channels.AIChannel]) -> None:
        """Check the task's settings, since NI-DAQmx silently rounds what it cannot do to something that it can."""
        _require("the sample rate", task.timing.samp_clk_rate, RATE_HZ)
        for channel, sensor in zip(channels, self._sensors, strict=True):
            _require(f"the excitation of {sensor.name}", channel.ai_excit_val, EXCITATION_A)
            _require(f"the sensitivity of {sensor.name}", channel.ai_accel_sensitivity, sensor.sensitivity_mv_per_g)
            # The limits come back widened to the module's one range, which is harmless.
            asked_g = _RANGE_SHARE * sensor.limit_g
            _require(f"the range of {sensor.name}", min(channel.ai_max, -channel.ai_min, asked_g), asked_g)
        for index, channel in enumerate(task.ai_channels):
            wanted = constants.Coupling.AC if index < len(self._sensors) else constants.Coupling.DC
            if channel.ai_coupling is not wanted:
                raise DeviceError(f"the driver did not set {channel.name} to {wanted.name} coupling; check the module")

    def _start(self) -> None:
        self._open_task.start()

    def _fetch(self, count: int) -> Floats:
        buffer = np.empty((self._rows, count))
        try:
            got = self._reader.read_many_sample(buffer, count, _READ_TIMEOUT_S)
        except nidaqmx.errors.DaqReadError as error:
            if not self._ran_out(error):
                raise
            got = error.samps_per_chan_read
        # A short read packs its channels together at the start of the array.
        return buffer.ravel()[: self._rows * got].reshape(self._rows, got)

    def _ran_out(self, error: nidaqmx.errors.DaqReadError) -> bool:
        return False


class Ni9234DigitalTrigger(Ni9234):
    """A digital edge on a chassis terminal ends the task one window later, which frees the fourth input.

    A task with a reference trigger runs, and can be read, until that edge. Its place is known only
    once the task has ended, so the last window is held back, and the command row is then drawn in.
    """

    _PULSE_V = 4.0
    _PULSE_SAMPLES = to_samples(0.040)

    def _configure(self, task: nidaqmx.Task) -> None:
        # The edge bypasses the converter's filter, so the vibration of that instant comes out later.
        after_edge = to_samples(self._trigger.filter_delay_ms / 1e3) + self._trigger.window_samples
        finite = constants.AcquisitionType.FINITE
        task.timing.cfg_samp_clk_timing(
            RATE_HZ, sample_mode=finite, samps_per_chan=_LEAST_PRETRIGGER_SAMPLES + after_edge
        )
        edge = constants.Edge[self._trigger.edge.upper()]
        task.triggers.reference_trigger.cfg_dig_edge_ref_trig(self._trigger.terminal, _LEAST_PRETRIGGER_SAMPLES, edge)
        task.in_stream.relative_to = constants.ReadRelativeTo.CURRENT_READ_POSITION

    def _start(self) -> None:
        super()._start()
        self._held: Floats = np.empty((self._rows, 0))
        self._ended = False

    def _ran_out(self, error: nidaqmx.errors.DaqReadError) -> bool:
        if error.error_code == Code.SAMPLES_WILL_NEVER_BE_AVAILABLE:
            self._ended = True
        elif error.error_code == Code.SAMPLES_NOT_YET_AVAILABLE:
            self._ended = bool(self._open_task.is_task_done())
        else:
            return False
        return self._ended

    def _last_samples(self) -> Iterator[Floats]:
        """The rest of an ended task's samples. A read that asks for more than is left may give none of it."""
        while (samples := self._fetch(self._open_task.in_stream.avail_samp_per_chan or BLOCK_SAMPLES)).size:
            yield samples

    def _read(self, enough_samples: int) -> Block:
        task = self._open_task
        gap = REARMING if self._ended else None
        if self._ended:
            task.stop()  # back to the committed state, so the excitation stays on
            self._start()
        fresh = self._fetch(BLOCK_SAMPLES)
        held = np.hstack([self._held, fresh])
        # Only a read shows the end. The driver's counters can change between one call and the next.
        if fresh.shape[1] < BLOCK_SAMPLES and task.is_task_done():
            self._ended = True
        if not self._ended:
            ready, self._held = held[:, : -self._trigger.window_samples], held[:, -self._trigger.window_samples :]
            age = self._held.shape[1] + task.in_stream.avail_samp_per_chan
            return Block(ready, np.zeros((1, ready.shape[1])), gap, age)
        held = np.hstack([held, *self._last_samples()])
        if held.shape[1] < self._trigger.window_samples:
            raise DeviceError("samples around the digital trigger were lost; check the link to the chassis")
        command = np.zeros(held.shape[1])
        command[-self._trigger.window_samples :][: self._PULSE_SAMPLES] = self._PULSE_V
        return Block(held, command[None], gap)


def ni9234(
    device: DeviceSettings, sensors: Sequence[Sensor], trigger: Trigger, allow_simulated: bool = False
) -> Ni9234:
    """The driver for this trigger mode. NI's simulated devices are for tests alone, since they watch nothing."""
    return (Ni9234 if trigger.mode == "analog" else Ni9234DigitalTrigger)(device, sensors, trigger, allow_simulated)
