"""The stand-in card as NI's C library, so that nidaqmx takes the ctypes path that it does on a lab PC.

Each function is a real C function pointer: arguments cross through the types that nidaqmx declares, and arrays through
raw memory.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from functools import partial

import numpy as np
from nidaqmx._lib import DaqFunctionImporter, lib_importer

from livekappa.simulators.card import TIMEOUT
from livekappa.simulators.card_tasks import CardError

HANDLE = c_size_t
# The property functions are variadic: after the number comes a value or a pointer, and for a string its size.
SIGNATURES = {
    "CreateTask": (c_char_p, POINTER(HANDLE)),
    "CreateAIVoltageChan": (HANDLE, c_char_p, c_char_p, c_int, c_double, c_double, c_int, c_char_p),
    "CreateAOVoltageChan": (HANDLE, c_char_p, c_char_p, c_double, c_double, c_int, c_char_p),
    "CfgSampClkTiming": (HANDLE, c_char_p, c_double, c_int, c_int, c_ulonglong),
    "StartTask": (HANDLE,),
    "StopTask": (HANDLE,),
    "ClearTask": (HANDLE,),
    "ReadAnalogF64": (HANDLE, c_int, c_double, c_int, POINTER(c_double), c_uint, POINTER(c_int), c_void_p),
    "WriteAnalogF64": (HANDLE, c_int, c_uint, c_double, c_int, POINTER(c_double), POINTER(c_int), c_void_p),
    "GetExtendedErrorInfo": (c_void_p, c_uint),
    "GetSystemInfoAttribute": (c_int, c_void_p, c_uint),
    "GetDeviceAttribute": (c_char_p, c_int, c_void_p, c_uint),
    "GetChanAttribute": (HANDLE, c_char_p, c_int, c_void_p, c_uint),
    **{f"Get{kind}Attribute": (HANDLE, c_int, c_void_p, c_uint) for kind in ("Task", "Timing", "Read", "Write")},
    **{f"Set{kind}Attribute": (HANDLE, c_int, c_uint) for kind in ("Buffer", "Read", "Write")},
}


class UndeclaredFunction(ctypes._CFuncPtr):
    """As fresh from a shared library, with no argument types."""

    _flags_ = ctypes._FUNCFLAG_CDECL
    _restype_ = c_int


class CardLibrary:
    def __init__(self, card):
        self._card = card
        self._names = [None]
        self._message = ""
        self._callbacks = []
        for name, arguments in SIGNATURES.items():
            self._callbacks.append(ctypes.CFUNCTYPE(c_int, *arguments)(partial(self._status, name)))
            setattr(self, f"DAQmx{name}", ctypes.cast(self._callbacks[-1], UndeclaredFunction))

    def install(self, monkeypatch):
        monkeypatch.setattr(lib_importer, "_windll", DaqFunctionImporter(self))
        monkeypatch.setattr(lib_importer, "_cdll", DaqFunctionImporter(self))
        monkeypatch.setattr(lib_importer, "_encoding", "utf-8")

    def _status(self, function, *arguments):
        try:
            return self._call(function, arguments) or 0
        except CardError as error:
            self._message = str(error)
            return error.code

    def _call(self, function, arguments):
        card, names = self._card, self._names
        match function, arguments:
            case "CreateTask", (name, handle):
                handle[0] = len(names)
                names.append(card.create_task(name.decode())[0])
            case "CreateAIVoltageChan", (task, physical, _, _, _, most_v, _, _):
                card.add_input(names[task], physical.decode(), most_v)
            case "CreateAOVoltageChan", (task, physical, _, _, most_v, _, _):
                card.add_output(names[task], physical.decode(), most_v)
            case "CfgSampClkTiming", (task, _, rate_hz, *_):
                card.set_clock(names[task], rate_hz)
            case "StartTask" | "StopTask" | "ClearTask", (task,):
                getattr(card, function.removesuffix("Task").lower())(names[task])
            case "ReadAnalogF64", (task, count, timeout_s, _, array, size, done, _):
                volts = card.read(names[task], count, timeout_s)
                np.ctypeslib.as_array(array, (size,))[: volts.size] = volts.ravel()
                done[0] = volts.shape[1]
                return TIMEOUT if volts.shape[1] < count else 0
            case "WriteAnalogF64", (task, count, _, _, _, array, done, _):
                card.write(names[task], np.ctypeslib.as_array(array, (count,)))
                done[0] = count
            case "GetExtendedErrorInfo", (address, size):
                return give(self._message, address, size)
            case "GetSystemInfoAttribute", (attribute, address, size):
                return give(card.get(attribute), address, size)
            case "GetDeviceAttribute", (device, attribute, address, size):
                return give(card.get(attribute, device.decode()), address, size)
            case "GetWriteAttribute", (task, attribute, address, _):
                ctypes.c_uint64.from_address(address).value = card.get(attribute, names[task])
            case _, (task, *_, attribute, address, size) if function.startswith("Get"):
                return give(card.get(attribute, names[task]), address, size)
            case _, (task, attribute, value):
                card.set(attribute, names[task], value)
        return 0


def give(value, address, size):
    """Store a property for the caller. Asked for a string with no room, the library answers with the room needed."""
    if isinstance(value, str):
        text = value.encode() + b"\0"
        if size == 0:
            return len(text)
        ctypes.memmove(address, text, min(size, len(text)))
    else:
        (c_double if isinstance(value, float) else c_uint).from_address(address).value = value
    return 0
