"""Every reason for a verdict other than `good`. Each message says what to do."""

from collections.abc import Iterable, Sequence

from livekappa.calibration.result import Reason, Verdict

# Nothing thermal could be measured. Any other code leaves the values standing, and makes them doubtful.
FATAL = frozenset(
    {
        "too_little_data",
        "flat_signal",
        "no_bead",
        "corner_below_band",
        "corner_above_band",
        "no_resonance",
        "mode_not_found",
        "unresolved",
        "driven",
        "not_converged",
        "undetermined",
    }
)
# While a live average is young, these may well pass by themselves.
CURED_BY_TIME = frozenset({"too_little_data", "corner_below_band", "unresolved", "undetermined"})


def verdict(reasons: Iterable[Reason], growing: bool) -> Verdict:
    """`growing` says that more data are coming, and could still change the picture."""
    codes = {reason.code for reason in reasons}
    if fatal := codes & FATAL:
        return "settling" if growing and fatal <= CURED_BY_TIME else "invalid"
    return "doubtful" if codes else "good"


TOO_LITTLE_DATA = Reason("too_little_data", "There are too few data to fit. Record for longer.")
EMPTY_BAND = Reason("too_little_data", "The band holds too few points to fit. Widen band_hz, or exclude less.")
FLAT_SIGNAL = Reason(
    "flat_signal", "The signal is flat or stuck. Check the laser, the cable and the input's range, and raise the gain."
)
NO_BEAD = Reason(
    "no_bead",
    "The spectrum is only noise floor and drift, with no corner. Trap a bead, and check the detector's alignment; "
    "if one is trapped, its corner may lie above the band, so sample faster.",
)
NO_RESONANCE = Reason(
    "no_resonance",
    "There is no thermal resonance in the spectrum. Align the laser on the lever, lift it off the surface, and sample "
    "at more than twice its resonance frequency.",
)
NOT_CONVERGED = Reason("not_converged", "The fit did not converge. Look at the spectrum, and set band_hz by hand.")
UNDETERMINED = Reason("undetermined", "The data hardly constrain the fit. Record for longer, or raise the signal.")
NOT_FINITE = Reason(
    "undetermined", "The fit gave numbers that are not finite. Check the signal's unit and the probe's settings."
)
NO_DRIVE = Reason(
    "no_drive",
    "No sine has been seen on the stage's channel, so this calibration is passive. Drive the stage for a few seconds; "
    "below 8 Hz, give frequency_hz in [stage].",
)
CHANGING = Reason("changing", "The signal seems to be changing. Wait a moment: the average restarts if it is.")


def corner_below_band(low_hz: float) -> Reason:
    return Reason(
        "corner_below_band",
        f"The spectrum still rises at {low_hz:.3g} Hz, the bottom of the band: the trap is weaker than that, or there "
        "is only drift. Check that a bead is trapped, then record for longer or raise the laser power.",
    )


def corner_above_band(high_hz: float) -> Reason:
    return Reason(
        "corner_above_band",
        f"There is no corner below {high_hz:.5g} Hz, the top of the band. Check that a bead is trapped, then sample "
        "faster, raise band_hz or lower the laser power.",
    )


def corner_near_edge(corner_hz: float, low_hz: float, high_hz: float) -> Reason:
    return Reason(
        "corner_near_edge",
        f"The corner at {corner_hz:.4g} Hz is at the edge of the band, {low_hz:.4g} to {high_hz:.5g} Hz, so it rests "
        "on the model more than on the data. Widen the band, by recording for longer or sampling faster.",
    )


def resonance_outside_band(resonance_hz: float) -> Reason:
    return Reason(
        "no_resonance",
        f"The fitted resonance, at {resonance_hz:.6g} Hz, is outside the band. Widen band_hz or sample faster.",
    )


def mode_not_found(mode: int, found_hz: Sequence[float]) -> Reason:
    found = ", ".join(f"{hz:.6g}" for hz in found_hz)
    return Reason(
        "mode_not_found",
        f"Mode {mode} was not found in the band. Set band_hz around it; there are resonances at {found} Hz.",
    )


def only_a_line(line_hz: float) -> Reason:
    return Reason(
        "driven",
        f"The signal is one sharp line at {line_hz:.6g} Hz, with no thermal skirts. Switch off the lever's drive; if "
        "it is off, record for longer to resolve the line.",
    )


def like_a_filter(resonance_hz: float) -> Reason:
    return Reason(
        "like_a_filter",
        f"The spectrum has no peak, and falls off at {resonance_hz:.4g} Hz as noise through an anti-alias filter does. "
        "Check that the laser is on the lever, and sample faster.",
    )


def driven(drive_hz: float) -> Reason:
    return Reason(
        "driven", f"The lever is driven at {drive_hz:.6g} Hz, so its motion is not thermal. Switch off the drive."
    )


def unresolved(resolution_hz: float) -> Reason:
    return Reason(
        "unresolved",
        f"The peak is narrower than the resolution of {resolution_hz:.3g} Hz. Check that the lever is not driven, then "
        "record for longer, in longer segments.",
    )


def coarse(points: float) -> Reason:
    return Reason(
        "coarse_spectrum",
        f"The peak is only {points:.1f} points wide, so Q depends on the window used. Record in longer segments.",
    )


def imprecise(name: str, relative_error: float) -> Reason:
    return Reason("imprecise", f"The {name.replace('_', ' ')} is uncertain by {relative_error:.0%}. Record for longer.")


def on_bound(name: str) -> Reason:
    return Reason(
        "on_bound",
        f"The {name} ended on a bound, so the model does not suit these data. Look at the spectrum, and set band_hz.",
    )


def weak_signal(ratio: float) -> Reason:
    return Reason(
        "weak_signal",
        f"The thermal signal reaches only {ratio:.2g} times the background. Check the alignment, and reduce the noise.",
    )


def poor_fit(misfit: float) -> Reason:
    return Reason(
        "poor_fit",
        f"The model misses the spectrum by {misfit:.1%} beyond its noise. Check the probe's settings, look for a "
        "second bead, dirt or a filter, and use band_hz or exclude_hz to avoid what is not thermal.",
    )


def correlated_residuals(correlation: float) -> Reason:
    return Reason(
        "correlated_residuals",
        f"The residuals run in waves (neighbours correlate by {correlation:.2f}), so the line shape is not quite "
        "right. Check the probe's settings, the height and any filter.",
    )


def clipping(fraction: float) -> Reason:
    return Reason(
        "clipping",
        f"{fraction:.2%} of the samples are clipped. Centre the signal, lower the gain or widen the input's range.",
    )


def not_gaussian(skewness: float, kurtosis: float) -> Reason:
    return Reason(
        "not_gaussian",
        f"The histogram is not Gaussian (skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}). Check that the "
        "detector is centred and linear, and that nothing else moves the probe.",
    )


def many_glitches(fraction: float) -> Reason:
    return Reason(
        "many_glitches", f"{fraction:.0%} of the segments were dropped as glitches. Find what disturbs the signal."
    )


def changed(times_s: Sequence[float], stretch_s: tuple[float, float] | None) -> Reason:
    times = ", ".join(f"{seconds:.4g}" for seconds in times_s[:5]) + (", …" if len(times_s) > 5 else "")
    covered = "The average spans the change; reset it."
    if stretch_s:
        covered = (
            f"The result covers the longest steady stretch, {stretch_s[0]:.4g} to {stretch_s[1]:.4g} s; check that it "
            "is the one you want."
        )
    return Reason("changed", f"The signal changed at {times} s. {covered}")


def ambiguous_corner(corner_hz: float, cutoff_hz: float) -> Reason:
    return Reason(
        "ambiguous_corner",
        f"The corner at {corner_hz:.0f} Hz and the diode's cut-off at {cutoff_hz:.0f} Hz could be the other way round. "
        "Measure the diode with a weaker trap, and give diode_frequency_hz.",
    )


def weak_drive(drive_hz: float) -> Reason:
    return Reason(
        "weak_drive",
        f"The stage moves at {drive_hz:.4g} Hz, but the bead hardly follows, so this calibration is passive. Check "
        "axis in [stage], then drive further or faster, or record for longer.",
    )


def drags_disagree(ratio: float) -> Reason:
    return Reason(
        "drags_disagree",
        f"The measured drag is {ratio:.3g} times that of the passive calibration. Check um_per_v in [stage], then the "
        "bead's diameter, its height above the wall and the viscosity.",
    )


def drag_contradicted(active: str, ratio: float) -> Reason:
    return Reason(
        "drags_disagree",
        f"This calibration is passive, and the stage shows on {active} that the drag is {ratio:.3g} times what it "
        "assumes. Correct bead_diameter_um, height_um or the viscosity.",
    )


def near_wall(ratio: float) -> Reason:
    return Reason(
        "near_wall",
        f"The measured drag is {ratio:.3g} times that of the entered bead, and the spectrum is not that of a larger "
        "one. Give height_um, or move the bead at least twenty diameters from the wall.",
    )


def equipartition_disagrees(ratio: float) -> Reason:
    return Reason(
        "equipartition_disagrees",
        f"Equipartition gives {ratio:.3g} times this stiffness. Check the signal's scale, then the bead's diameter, "
        "its height above the wall and the viscosity.",
    )


def crosstalk(other: str, power_fraction: float, is_being_removed: bool) -> Reason:
    advice = "Wait a moment: it is being removed." if is_being_removed else "Set remove_crosstalk in [qpd], or realign."
    return Reason("crosstalk", f"Crosstalk from {other} adds {power_fraction:.0%} to this channel's power. {advice}")


def same_signal(other: str) -> Reason:
    return Reason("crosstalk", f"This channel and {other} carry all but the same signal. Check the detector's wiring.")


def shape_failed(cause: str) -> Reason:
    return Reason("not_converged", f"{cause}. Give the model bounds that keep it finite and positive.")


def method_refused(why: str) -> Reason:
    return Reason("method_refused", why)
