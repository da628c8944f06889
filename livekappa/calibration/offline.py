"""Calibration of what has been recorded."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from livekappa.calibration.calibrator import Calibrator, conclude
from livekappa.calibration.choices.survey import FEWEST_POINTS
from livekappa.calibration.inputs import Qpd, Stage
from livekappa.calibration.methods.joint import with_shared_diode
from livekappa.calibration.pipeline import Pipeline
from livekappa.calibration.probes import Probe
from livekappa.calibration.result import Result
from livekappa.calibration.setup import Setup
from livekappa.dsp.blocks import ArrayHistory, History, real_array
from livekappa.dsp.spectrum import Spectrum
from livekappa.errors import InputError
from livekappa.physics.arrays import Array
from livekappa.settings import MAX_CHANNELS, Positive, SampleRate, checked

if TYPE_CHECKING:
    from livekappa.formats.contents import Spectra


def calibrate(
    samples: ArrayLike,
    sample_rate_hz: float,
    probe: Probe,
    *,
    signal_unit: str = "V",
    channel: str = "signal",
    **fit_settings: Any,
) -> Result:
    """Calibrates one channel's samples. NaN marks a missing one. The other keywords are those of the `[fit]` table."""
    checked_settings = Calibrator(probe, signal_unit=signal_unit, **fit_settings)
    values = real_array("samples", samples).squeeze()
    if values.ndim > 1:
        raise InputError(f"samples must be one channel, not an array of shape {values.shape}")
    if checked_settings.unit_size != 1:
        values = np.multiply(values, checked_settings.unit_size, dtype=float)
    setup = Setup(probe=probe, fit=checked_settings.settings)
    history = ArrayHistory(values.reshape(1, -1))
    return calibrate_recording(history, sample_rate_hz, [channel], setup, units=[checked_settings.signal_unit])[0]


def calibrate_channels(
    signals: Mapping[str, ArrayLike],
    sample_rate_hz: float,
    probe: Probe,
    *,
    qpd: Qpd | None = None,
    stage: Stage | None = None,
    **fit_settings: Any,
) -> dict[str, Result]:
    """Calibrates named signals, in volts, that were sampled together. Other keywords are those of the `[fit]` table."""
    for name, table, kind in (("signals", signals, Mapping), ("qpd", qpd, Qpd), ("stage", stage, Stage)):
        if table is not None and not isinstance(table, kind):
            raise InputError(f"{name} must be a {kind.__name__}, not {type(table).__name__}")
    rows = [real_array(name, samples).squeeze() for name, samples in signals.items()]
    if not 1 <= len(rows) <= MAX_CHANNELS or rows[0].ndim != 1 or len({row.shape for row in rows}) > 1:
        shapes = [row.shape for row in rows[:MAX_CHANNELS]]
        raise InputError(f"signals must be 1 to {MAX_CHANNELS} vectors of one length, not of shapes {shapes}")
    setup = Setup(probe=probe, fit=Calibrator(probe, **fit_settings).settings, qpd=qpd, stage=stage)
    results = calibrate_recording(ArrayHistory(rows), sample_rate_hz, list(signals), setup)
    return {result.channel: result for result in results}


def calibrate_recording(
    history: History,
    sample_rate_hz: float,
    channels: Sequence[str],
    setup: Setup,
    *,
    units: Sequence[str] | None = None,
    limits: tuple[float, float] | None = None,
) -> list[Result]:
    """Calibrates every channel of a recording, a block at a time. `units` are "V", "m" or "N"."""
    sample_rate_hz = checked("sample_rate_hz", sample_rate_hz, SampleRate)
    pipeline = Pipeline(setup, sample_rate_hz, channels, history, units, limits, live=False)
    start, stop = history.span()
    for block in history.blocks(start, stop):
        pipeline.push(block)
    results = pipeline.finish()
    if not any(result.fit.averages for result in results):
        length = min(result.fit.segment_length or 0 for result in results)
        cause = (
            f"there are only {stop - start} samples"
            if stop - start < length
            else "NaN or missing samples break up the rest"
        )
        raise InputError(f"no segment of {length} consecutive samples to fit: {cause}")
    return results


def calibrate_spectrum(
    frequency_hz: ArrayLike,
    psd: ArrayLike,
    probe: Probe,
    *,
    averages: float | None = None,
    sample_rate_hz: float | None = None,
    signal_unit: str = "V",
    channel: str = "signal",
    **fit_settings: Any,
) -> Result:
    """Calibrates a one-sided power spectrum, in `signal_unit` squared per hertz. NaN marks a missing point."""
    calibrator = Calibrator(probe, signal_unit=signal_unit, channel=channel, **fit_settings)
    return _calibrate_spectra([calibrator], frequency_hz, [psd], averages, sample_rate_hz)[0]


def calibrate_stored_spectra(spectra: "Spectra", setup: Setup) -> list[Result]:
    """Calibrates every channel of a file of spectra."""
    if setup.qpd or setup.stage:
        raise InputError("[qpd] and [stage] need samples, but this file holds spectra")
    calibrators = []
    for channel, unit in zip(spectra.channels, spectra.units, strict=True):
        probe, settings = setup.for_channel(channel)
        calibrators.append(Calibrator(probe, signal_unit=unit, channel=channel, **msgspec.structs.asdict(settings)))
    return _calibrate_spectra(calibrators, spectra.frequency_hz, spectra.psd, spectra.averages, spectra.sample_rate_hz)


def _calibrate_spectra(
    calibrators: Sequence[Calibrator],
    frequency_hz: ArrayLike,
    psds: Iterable[ArrayLike],
    averages: float | None,
    sample_rate_hz: float | None,
) -> list[Result]:
    averages = checked("averages", averages, Positive | None)
    sample_rate_hz = checked("sample_rate_hz", sample_rate_hz, SampleRate | None)
    results = [
        _fit_spectrum(calibrator, *_checked_axes(frequency_hz, psd), averages, sample_rate_hz)
        for calibrator, psd in zip(calibrators, psds, strict=True)
    ]
    results = with_shared_diode(calibrators, results)
    for result in results:
        conclude(result, growing=False)
        if not sample_rate_hz and "aliasing" in result.model:
            rate = f"{result.sample_rate_hz:g} S/s, twice the highest frequency"
            result.notes.append(f"Aliasing was fitted for {rate}; give sample_rate_hz if not.")
        if result.settings.allan:
            result.notes.append("The Allan deviation needs samples, and is left out for a spectrum.")
        result.sample_rate_hz = sample_rate_hz
    return results


def _fit_spectrum(
    calibrator: Calibrator, frequency_hz: Array, psd: Array, averages: float | None, sample_rate_hz: float | None
) -> Result:
    if sample_rate_hz and frequency_hz[-1] > 0.5001 * sample_rate_hz:
        raise InputError(
            f"the spectrum reaches {frequency_hz[-1]:g} Hz, more than half of sample_rate_hz = {sample_rate_hz:g}"
        )
    if calibrator.settings.aliasing and not sample_rate_hz:
        raise InputError("aliasing = true needs sample_rate_hz")
    # A spectrum that starts at zero most likely ends at Nyquist, which is worth trying an aliased model on.
    whole = frequency_hz[0] < 1.5 * (frequency_hz[1] - frequency_hz[0])
    rate_hz = sample_rate_hz or (2 * float(frequency_hz[-1]) if whole else None)
    return calibrator.fit(calibrator.prepared(Spectrum(frequency_hz, psd, averages or 0.0, sample_rate_hz=rate_hz)))


def _checked_axes(frequency_hz: ArrayLike, psd: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Both as floats, in order of frequency, with 0 for a missing point."""
    hz, power = real_array("frequency_hz", frequency_hz).squeeze(), real_array("psd", psd).squeeze()
    if hz.ndim != 1 or hz.shape != power.shape:
        raise InputError(
            f"frequency_hz and psd must be vectors of one length, not of shapes {hz.shape} and {power.shape}"
        )
    if not np.isfinite(hz).all() or (hz < 0).any():
        raise InputError("frequency_hz must be finite and not negative: give a one-sided spectrum")
    order = np.argsort(hz, kind="stable")
    hz, power = hz[order].astype(float), power[order].astype(float)
    if (np.diff(hz) == 0).any():
        raise InputError(f"frequency_hz holds {hz[np.diff(hz).argmin()]:g} Hz more than once")
    if (power < 0).any():
        raise InputError("psd holds negative values: give power per hertz, not decibels")
    if (finite := np.count_nonzero(np.isfinite(power))) < FEWEST_POINTS + 4:
        raise InputError(f"the spectrum has only {finite} finite points, and needs {FEWEST_POINTS + 4}")
    return hz, np.where(np.isfinite(power), power, 0.0)
